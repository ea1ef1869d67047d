"""Scores anyone's test predictions, with no model and no JAX."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from coatt_jax import metrics
from coatt_jax.datasets import Example
from coatt_jax.jobs.data import has_folds, layout, load_dataset
from coatt_jax.metrics import wordnet
from coatt_jax.metrics.blind import BlindBaseline
from coatt_jax.metrics.predictions import read_predictions


def score(config: ConfigDict, predictions: str) -> dict[str, Any]:
    """The predictor is taken to have been trained on the config's training split."""
    dataset = load_dataset(config, images=False)

    def picture(example: Example) -> str:
        photo = dataset.photos.get(example.image)
        return photo.picture if photo else example.image

    trained = dataset.train + dataset.val * (has_folds(config) and not dataset.own_val)
    trained_on, pictures = set(map(picture, trained)), list(map(picture, dataset.test))
    nouns = wordnet.if_available(config.cache_dir, config.data.download) if dataset.wups else None
    return metrics.score(
        dataset.test,
        read_predictions(predictions, dataset.test, layout(config)),
        dataset.scoring,
        nouns=nouns,
        pictures=pictures,
        seen=np.array([each in trained_on for each in pictures]) if trained_on else None,
        blind=BlindBaseline.fit(dataset.train) if trained_on else None,
    )
