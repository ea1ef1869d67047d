"""Your own photos and questions; see docs/guides/own-data.md.

coatt --config=custom --config.data.train=questions.csv --config.data.image_dir=photos

With no variant this is `custom:best`. Any other, such as `custom:parallel`, starts from the paper's
recipe on ResNet-50.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure(
        {
            "data.name": "table",
            "data.max_words": 1000,
            "data.max_answers": 3000,
            "backbone": "timm/resnet50.a1_in1k",
            "train.soft_targets": True,
        },
        variants or "best",
    )
