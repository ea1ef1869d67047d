"""Generated scenes of coloured shapes: no download, and about a minute on two cores.

    coatt --config=quickstart

Expect over 95, and under 35 with the images shuffled. The `chinese` variant asks in Chinese.
"""

from ml_collections import ConfigDict

from coatt_jax.config import configure


def get_config(variants: str = "") -> ConfigDict:
    return configure(
        {
            "data.name": "shapes",
            "backbone": "patches",
            "model.attention": "parallel",
            "model.width": 64,
            "model.hidden": 64,
            "model.dropout": 0.125,
            "train.batch_size": 64,
            "train.learning_rate": 2e-3,
            "train.tenfold_steps": 6000,
            "train.epochs": 20,
            "train.patience": 20,
        },
        variants,
        abc_cnn={
            "train.learning_rate": 1e-3,
            "train.tenfold_steps": 8000,
            "train.epochs": 30,
        },
        chinese={"data.language": "zh"},
    )
