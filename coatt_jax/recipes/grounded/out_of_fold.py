"""Adds the stacked regressions to a trained model, and predicts its training rows out of fold."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from coatt_jax import metrics
from coatt_jax.devices.mesh import replicate
from coatt_jax.inference.calibration import probabilities
from coatt_jax.inference.doubts import list_predictions
from coatt_jax.inference.evaluation import Evaluator, Predictions
from coatt_jax.inference.label_errors import TrainingPredictions, summarize_probabilities
from coatt_jax.inference.scored import Leaderboard
from coatt_jax.models.abstention import measure_support
from coatt_jax.models.grounded.text_adapter import embed_questions
from coatt_jax.pipeline.corpus import Split
from coatt_jax.recipes.abstention import HeldOutRow, build_support_index
from coatt_jax.recipes.grounded.kernel_ridge import MAX_ROWS, fit_kernel_ridge
from coatt_jax.recipes.grounded.pooling import compute_descriptors
from coatt_jax.recipes.grounded.stacking import OutOfFoldScores, fit_stacking_weights
from coatt_jax.text.support import SupportIndex
from coatt_jax.workdir.saved import SavedModel


class Stack(NamedTuple):
    arrays: dict[str, Any]  # The `kernel_ridge` collection.
    arrays_without_first_fold: dict[str, Any]
    leaderboards: list[Leaderboard]
    training_predictions: TrainingPredictions
    held_out: list[HeldOutRow]
    support_indexes: dict[int, SupportIndex | None]  # By the fold that each leaves out.


def fit_stack(model: SavedModel, evaluator: Evaluator) -> Stack:
    """On a random sample of at most `MAX_ROWS` training rows."""
    corpus, dataset, answers = evaluator.corpus, evaluator.corpus.dataset, model.answers.answers
    train = corpus.splits["train"].as_written()
    split = train.take(np.random.default_rng(0).permutation(len(train))[:MAX_ROWS])
    assert split.states and split.folds is not None
    targets = np.zeros((len(split), len(answers)), np.float32)
    np.add.at(targets, (np.arange(len(split))[:, None], split.labels), split.weights)
    images, photo_of_row = np.unique(split.images, return_inverse=True)
    head, layer_count = model.variables["pretrained"], model.encoder.layer_count
    fit = fit_kernel_ridge(
        embed_questions(split.states, model.variables),
        compute_descriptors(evaluator.feed.features, images, head, layer_count),
        photo_of_row,
        scipy.sparse.csr_array(targets),
        split.folds,
    )
    logits = _predict_member_logits(model, evaluator, split, targets)
    scores = OutOfFoldScores(logits, fit.kernel_scores, fit.question_only_scores)
    # Rows whose answer is outside the vocabulary were left out, and would have been wrong.
    kept_share = len(train) / (len(dataset.train) + len(dataset.val) * (not dataset.own_val))

    def compute_credit(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        examples, predicted = [split.examples[i] for i in rows], [answers[i] for i in labels]
        return kept_share * metrics.correctness(examples, predicted, dataset.scoring)

    weights, leaderboards = fit_stacking_weights(
        scores, targets, fit.is_known_photo, compute_credit
    )
    predictions, candidate_scores = _predict_stacked(split, scores, weights, fit.is_known_photo)
    found = Predictions(
        [answers[i] for i in predictions.labels], predictions.probabilities, [], candidate_scores
    )
    indexes = {
        fold: build_support_index(model, train.take(np.flatnonzero(train.folds != fold)))
        for fold in np.unique(split.folds)
    }
    credit = compute_credit(np.arange(len(split)), predictions.labels)
    held_out = [
        HeldOutRow(each, measure_support(each, indexes[split.folds[row]]), credit[row])
        for row, each in enumerate(list_predictions(model, split, found))
    ]
    stacking = {"stacking_weights": weights}
    return Stack(
        fit.arrays | stacking,
        fit.arrays_without_first_fold | stacking,
        leaderboards,
        predictions,
        held_out,
        indexes,
    )


def _predict_member_logits(
    model: SavedModel, evaluator: Evaluator, split: Split, targets: np.ndarray
) -> np.ndarray:
    """Each row's logits from the member that was not trained on its fold, or 0 without members."""
    logits = np.zeros_like(targets)
    if "params" in model.variables:
        for rows, batch in evaluator.logits(replicate(evaluator.feed.mesh, model.variables), split):
            logits[rows] = batch
        # An answer that occurs in one fold alone would not be in that member's vocabulary.
        lowest = logits.min()
        for fold in np.unique(np.asarray(split.folds)):
            is_in_fold = split.folds == fold
            logits[np.ix_(is_in_fold, ~targets[~is_in_fold].any(0))] = lowest
    return logits


def _predict_stacked(
    split: Split, scores: OutOfFoldScores, weights: np.ndarray, is_known_photo: np.ndarray
) -> tuple[TrainingPredictions, np.ndarray]:
    """The stack's predictions, and each candidate's score [rows, 3] for the predicted answer."""
    parts = []
    for is_known in np.unique(is_known_photo):
        rows = np.flatnonzero(is_known_photo == is_known)
        p = probabilities(scores.combine(rows, weights[int(is_known)]), 1)
        logits, *regressions = scores.take(rows)
        chosen = np.arange(len(rows)), p.argmax(1)
        agreement = np.stack([x[chosen] for x in (probabilities(logits, 1), *regressions)], 1)
        parts.append([rows, agreement, *summarize_probabilities(split, rows, p)])
    rows, *columns = map(np.concatenate, zip(*parts, strict=True))
    agreement, *summary = (each[rows.argsort()] for each in columns)
    return TrainingPredictions(split, *summary), agreement
