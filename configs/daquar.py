"""DAQUAR, with the paper's COCO-QA recipe. The `reduced` variant is the 37-class set.

    coatt --config=daquar

Expect 22 to 23 on all questions; docs/reference/results.md has the measurements.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure({"data.name": "daquar"}, variants, reduced={"data.reduced": True})
