"""Fits an `AbstentionPolicy`: the outlier detectors, the confidence model and its threshold."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from coatt_jax.inference.calibration import HeldOut, sure_threshold
from coatt_jax.inference.doubts import list_predictions
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.metrics.answers import form
from coatt_jax.models.abstention import (
    AbstentionPolicy,
    OutlierDetector,
    Prediction,
    compute_confidence,
    compute_confidence_features,
    compute_unknown_shares,
    list_question_doubts,
    measure_support,
)
from coatt_jax.models.grounded.text_adapter import embed_questions
from coatt_jax.pipeline.corpus import Split
from coatt_jax.recipes.logistic import fit_logistic_regression
from coatt_jax.text.support import Support, SupportIndex
from coatt_jax.vectors import unit
from coatt_jax.workdir.saved import SavedModel

MAX_POINTS = 4000  # For each detector. It bounds a model's size and an answer's time.
INLIER_QUANTILE = 0.975  # This share of held-out photos, and of their questions, is familiar.
DETECTOR_FOLDS = 5
SHRINKAGE = 0.3  # This multiple of the mean variance is added to each axis's before whitening.
CONFIDENCE_PENALTY = 3.0  # Towards the model whose confidence is the probability.


class HeldOutRow(NamedTuple):
    """A prediction, and its lexical support, from a model that was not trained on the row."""

    prediction: Prediction
    support: Support
    credit: float


def build_support_index(model: SavedModel, split: Split) -> SupportIndex | None:
    """The index of `split`'s questions, for a model with a text encoder."""
    if not model.text_encoder:
        return None
    distinct = {(each.question, form(each) == "yes/no") for each in split.examples}
    tokenize, encode = model.words.tokenize, model.words.encode
    questions = ((encode(tokenize(text)[: model.max_words]), flag) for text, flag in distinct)
    return SupportIndex.build(questions, len(model.words))


def predict_validation_rows(
    model: SavedModel, evaluator: Evaluator, variables: Any
) -> list[HeldOutRow]:
    train, val = (evaluator.corpus.splits[name] for name in ("train", "val"))
    found = evaluator.predict(variables, val, model.temperature)
    index = build_support_index(model, train)
    pairs = zip(list_predictions(model, val, found), evaluator.credit(val, found), strict=True)
    return [HeldOutRow(each, measure_support(each, index), credit) for each, credit in pairs]


def fit_abstention_policy(
    model: SavedModel, evaluator: Evaluator, held_out: list[HeldOutRow], precision: float
) -> AbstentionPolicy:
    corpus, rng = evaluator.corpus, np.random.default_rng(0)
    train = corpus.splits["train"].as_written()
    names = [photo.picture for photo in corpus.photos("train", evaluator.feed.features.keys)]
    _, first, pictures = np.unique(names[: len(train)], return_index=True, return_inverse=True)
    folds = rng.permutation(len(first))[pictures] % DETECTOR_FOLDS

    rows = rng.permutation(first)[:MAX_POINTS]
    photos = fit_detector(evaluator.photos(train.take(rows)), folds[rows], build_plain_detector)
    questions = None
    if train.states:
        rows = rng.permutation(len(train))[: 2 * MAX_POINTS]
        vectors = embed_questions([train.states[row] for row in rows], model.variables)
        questions = fit_detector(vectors, folds[rows], build_whitened_detector)
    unknown_shares = compute_unknown_shares(corpus.splits["val"].tokens)
    unknown_share = float(np.quantile(unknown_shares, INLIER_QUANTILE, method="higher"))
    weights, threshold = fit_confidence(held_out, precision / 100, bool(model.text_encoder))
    index = build_support_index(model, train)
    return AbstentionPolicy(precision, threshold, unknown_share, photos, questions, index, weights)


def fit_confidence(
    held_out: list[HeldOutRow], precision: float, fit_weights: bool
) -> tuple[np.ndarray | None, float]:
    """The confidence model's weights and threshold, on the rows that have no other doubt."""
    rows = [row for row in held_out if not list_question_doubts(row.prediction, row.support)]
    credit, weights = np.array([row.credit for row in rows]), None
    confidence = np.array([row.prediction.probability for row in rows])
    if fit_weights and rows:
        inputs = np.array([compute_confidence_features(*row[:2]) for row in rows])
        prior = np.eye(inputs.shape[1])[0]
        weights = fit_logistic_regression(inputs, credit, prior, CONFIDENCE_PENALTY)
        confidence = compute_confidence(inputs, weights)
    return weights, sure_threshold(HeldOut(confidence, credit), precision)


def fit_detector(
    vectors: np.ndarray, folds: np.ndarray, build: Callable[[np.ndarray], OutlierDetector]
) -> OutlierDetector:
    """The radius is `INLIER_QUANTILE` of the distances from each fold to the other folds."""
    vectors = unit(vectors).astype(np.float16)
    by_fold = [
        build(vectors[folds != fold]).compute_distances(vectors[folds == fold])
        for fold in np.unique(folds)
        if (folds != fold).any()
    ]
    distances = np.concatenate([[0.0], *by_fold])
    # The margin is for rounding, which differs between machines.
    radius = np.quantile(distances, INLIER_QUANTILE, method="higher") + 0.01
    return dataclasses.replace(build(vectors), radius=radius)


def build_plain_detector(vectors: np.ndarray) -> OutlierDetector:
    """On the first `MAX_POINTS` distinct vectors."""
    distinct = {each.tobytes(): each for each in vectors}
    return OutlierDetector(np.array(list(distinct.values())[:MAX_POINTS]))


def build_whitened_detector(vectors: np.ndarray) -> OutlierDetector:
    """With the Mahalanobis distance under a shrunk covariance."""
    points = build_plain_detector(vectors).points
    variances, axes = np.linalg.eigh(np.cov(points.T, bias=True, dtype=np.float32))
    scales = (variances.clip(0) + SHRINKAGE * variances.mean() + 1e-5) ** -0.5
    return OutlierDetector(points, axes=axes * scales)
