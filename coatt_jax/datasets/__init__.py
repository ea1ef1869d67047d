"""One reader for each source of questions. All of them give a `Dataset` of `Example`s."""

from coatt_jax.datasets.example import Dataset, Example, Scoring

__all__ = ["Dataset", "Example", "Scoring"]
