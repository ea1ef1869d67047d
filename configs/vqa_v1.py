"""VQA v1. Scores the official validation split, and writes results for the test server.

coatt --config=vqa_v1:vgg                        # The paper: 57.0 on validation.
coatt --config=vqa_v1:trainval                   # 61.8 on test-dev.
coatt --config=vqa_v1:trainval,multiple_choice   # 65.8 on test-dev.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure(
        {"data.name": "vqa_v1", "data.max_answers": 1000, "model.hidden": 1024},
        variants,
        trainval={"data.train_on": "train+val"},
        multiple_choice={"data.multiple_choice": True},
    )
