"""Stacks the candidates on their out-of-fold predictions, apart for new and for known photos."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from coatt_jax.inference.calibration import fit_temperature
from coatt_jax.inference.scored import Leaderboard
from coatt_jax.models.grounded.kernel_ridge import compute_stacking_terms

CO_ATTENTION = "co-attention"
# Which of the four stacking terms each candidate uses. Of equally accurate ones, the first wins.
CANDIDATE_TERMS = {
    "stack": (1, 1, 1, 1),
    CO_ATTENTION: (1, 0, 0, 0),
    "kernel ridge": (0, 1, 1, 0),
    "question only": (0, 0, 0, 1),
}
MIN_ROWS = 50  # A case with fewer rows takes the weights that are fitted on all rows.
# The weights are fitted on each row's leading answers, since only their order decides accuracy.
SHORTLIST_SIZE = 4
MIN_WEIGHT = 0.01
CHUNK_ROWS = 1024

# From row indices and a predicted label for each, to their credit from 0 to 1.
ComputeCredit = Callable[[np.ndarray, np.ndarray], np.ndarray]


class OutOfFoldScores(NamedTuple):
    """Arrays of [rows, answers]. The regressions' may omit the last answers, whose score is 0."""

    logits: np.ndarray
    kernel_scores: np.ndarray
    question_only_scores: np.ndarray

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        width = self.logits.shape[1]
        return [np.pad(each[rows], ((0, 0), (0, width - each.shape[1]))) for each in self]

    def combine(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The stacked logits of `rows`, for `weights` of [..., 4]."""
        chunks = np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
        terms = (compute_stacking_terms(*self.take(chunk)) for chunk in chunks)
        return np.concatenate([each @ weights.T for each in terms])


def fit_stacking_weights(
    scores: OutOfFoldScores,
    targets: np.ndarray,
    is_known_photo: np.ndarray,
    compute_credit: ComputeCredit,
) -> tuple[np.ndarray, list[Leaderboard]]:
    """The calibrated weights [2, 4] of each case's most accurate candidate, and the leaderboards.

    Logits that are all 0 mean that there is no co-attention candidate.
    """
    masks = {name: np.array(terms) for name, terms in CANDIDATE_TERMS.items()}
    if not scores.logits.any():
        masks["stack"] -= masks.pop(CO_ATTENTION)
    cases = {"new photos": ~is_known_photo, "known photos": is_known_photo}
    all_weights, leaderboards = [], []
    for case, is_selected in cases.items():
        if is_selected.sum() < MIN_ROWS:
            case, is_selected = "all photos", np.ones_like(is_selected)
        rows = np.flatnonzero(is_selected)
        terms, shortlist = _take_shortlist(scores.take(rows))
        short_targets = np.take_along_axis(targets[rows], shortlist, 1)
        weights = np.float32(
            [_maximize_likelihood(terms, short_targets, m) for m in masks.values()]
        )
        logits = scores.combine(rows, weights)
        credits = [compute_credit(rows, labels) for labels in logits.argmax(1).T]
        ranking = np.argsort([-each.mean() for each in credits], kind="stable")
        winner = ranking[0]
        temperature = fit_temperature(logits[..., winner].copy(), credits[winner])
        all_weights.append(weights[winner] / np.float32(temperature))
        accuracies = {list(masks)[i]: 100 * float(credits[i].mean()) for i in ranking}
        leaderboards.append(Leaderboard(case, len(rows), accuracies))
    return np.stack(all_weights), list({each.case: each for each in leaderboards}.values())


def _take_shortlist(scores: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The terms and indices of the answers with the highest probability or kernel score."""
    ranks = -np.maximum(scipy.special.softmax(scores[0], axis=1), scores[1])
    size = min(SHORTLIST_SIZE, ranks.shape[1])
    shortlist = np.argpartition(ranks, size - 1)[:, :size]
    taken = (np.take_along_axis(each, shortlist, 1) for each in scores)
    return compute_stacking_terms(*taken).astype(float), shortlist


def _maximize_likelihood(terms: np.ndarray, targets: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Conditional logistic regression with positive weights where `mask` is 1, and a unit prior."""
    mass, prior = targets.sum(1, keepdims=True), mask / mask.sum()

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p, shift = scipy.special.log_softmax(terms @ weights, axis=1), weights - prior
        gradient = np.einsum("ra,rak->k", mass * np.exp(log_p) - targets, terms) + shift
        return shift @ shift / 2 - (targets * log_p).sum(), gradient

    bounds = [(MIN_WEIGHT, None) if is_used else (0, 0) for is_used in mask]
    return scipy.optimize.minimize(compute_loss, prior, jac=True, bounds=bounds).x
