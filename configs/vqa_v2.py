"""VQA v2, with the paper's VQA v1 recipe. The paper has no result for it.

coatt --config=vqa_v2            # Scores the official validation split.
coatt --config=vqa_v2:trainval   # Trains on that too, for the test server.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure(
        {"data.name": "vqa_v2", "data.max_answers": 1000, "model.hidden": 1024},
        variants,
        trainval={"data.train_on": "train+val"},
    )
