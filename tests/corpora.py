"""Small data sets and features, made in memory."""

import ml_dtypes
import numpy as np

from coatt_jax.config import load_config
from coatt_jax.datasets import Dataset, Example
from coatt_jax.jobs.prepare import training_corpus

SMALL = {"model.width": 8, "model.hidden": 8, "model.dropout": 0.0, "precision": "float32"}


def random_corpus(questions=300, images=70, **overrides):
    rng = np.random.default_rng(0)

    def split(name, count):
        return [
            Example(
                i,
                f"{name}{rng.integers(images)}.png",
                " ".join(f"w{w}" for w in rng.zipf(1.5, rng.integers(1, 10)) % 500),
                (f"a{rng.integers(7)}",),
            )
            for i in range(count)
        ]

    idle = "model.hidden" if overrides.get("model.name") == "grounded" else ""
    config = load_config("coco_qa", {k: v for k, v in SMALL.items() if k != idle} | overrides)
    dataset = Dataset("random", "exact", split("a", questions), split("b", 45), split("c", 331))
    return training_corpus(config, dataset), config


class RandomFeatures:
    """Stands in for the store, and remembers which rows were read."""

    def __init__(self, images):
        self.values = (
            np.random.default_rng(1).normal(size=(images, 4, 6)).astype(ml_dtypes.bfloat16)
        )
        self.shape, self.nbytes, self.rows_read = self.values.shape, self.values.nbytes, set()
        self.row_bytes = self.values[0].nbytes

    def __len__(self):
        return len(self.values)

    def stage(self, rows):
        pass

    def in_stored_order(self, rows):
        return rows[::-1]

    def read(self, rows):
        self.rows_read.update(rows[rows >= 0].tolist())
        return np.where(rows[..., None, None] >= 0, self.values[rows], 0).astype(self.values.dtype)
