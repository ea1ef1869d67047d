"""COCO-QA, as in the paper's best row: alternating co-attention on a ResNet.

    coatt --config=coco_qa

The paper reports 65.4, with ResNet-200. docs/reference/results.md has our figures.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure({"data.name": "coco_qa"}, variants)
