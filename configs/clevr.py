"""CLEVR. Neither paper has a result for it.

    coatt --config=clevr

For a prepared tensorflow-datasets set, give data.tfds_name and data.dir.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure({"data.name": "clevr", "data.max_words": 48}, variants)
