"""Accuracy, VQA accuracy and WUPS."""

from coatt_jax.metrics.accuracy import correctness
from coatt_jax.metrics.summary import score

__all__ = ["correctness", "score"]
