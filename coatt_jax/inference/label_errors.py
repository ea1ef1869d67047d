"""The training rows that are most likely to be mislabelled."""

from typing import Any, NamedTuple

import numpy as np

from coatt_jax.datasets import Example
from coatt_jax.inference.calibration import probabilities
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.pipeline.corpus import Corpus, Split
from coatt_jax.text import loose_key

MAX_CHECKED, MAX_LISTED = 20_000, 200


class TrainingPredictions(NamedTuple):
    """Predictions for a sample of the training rows, which are out of fold if it has folds."""

    split: Split
    labels: np.ndarray
    probabilities: np.ndarray  # Of `labels`.
    target_probabilities: np.ndarray  # Of the answers that each row was trained on.


class Suspect(NamedTuple):
    example: Example
    said: str
    probability: float
    label_probability: float


class Suspects(NamedTuple):
    rows: list[Suspect]  # The likeliest first.
    checked: int
    total: int
    held_out: bool  # Whether the predictions are out of fold.


def summarize_probabilities(split: Split, rows: np.ndarray, p: np.ndarray) -> list[np.ndarray]:
    """The last three fields of `TrainingPredictions`, from `p` [rows, answers]."""
    on_targets = np.take_along_axis(p, split.labels[rows], 1) * (split.weights[rows] > 0)
    return [p.argmax(1), p.max(1), on_targets.sum(1)]


def predict_training_rows(
    evaluator: Evaluator, variables: Any, temperature: float
) -> TrainingPredictions:
    """All hosts take part."""
    train = evaluator.corpus.splits["train"].as_written()
    split = train.take(np.sort(np.random.default_rng(0).permutation(len(train))[:MAX_CHECKED]))
    batches = [
        [rows, *summarize_probabilities(split, rows, probabilities(logits, temperature))]
        for rows, logits in evaluator.logits(variables, split)
    ]
    rows, *columns = map(np.concatenate, zip(*batches, strict=True))
    return TrainingPredictions(split, *(each[rows.argsort()] for each in columns))


def find_label_errors(corpus: Corpus, predictions: TrainingPredictions) -> Suspects:
    """Ranks rows by how far the model prefers another answer to their label."""
    train, answers = corpus.splits["train"].as_written(), corpus.answers.answers
    split, labels, top, on_target = predictions
    # Divided by the label's count, since a rare label is improbable even where it is right.
    counts = np.bincount(train.labels.ravel(), train.weights.ravel())
    plausibility = on_target / top / (counts[split.labels] * split.weights).sum(1)
    ranked = (
        Suspect(split.examples[i], answers[labels[i]], float(top[i]), float(on_target[i]))
        for i in np.argsort(plausibility, kind="stable")
        if top[i] > on_target[i]
    )
    listed = [s for s in ranked if loose_key(s.said) not in map(loose_key, s.example.answers)]
    return Suspects(listed[:MAX_LISTED], len(split), len(train), split.folds is not None)
