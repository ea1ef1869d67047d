"""Fits the kernel and question-only regressions, with exact out-of-fold predictions."""

import logging
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from coatt_jax.models.grounded.kernel_ridge import (
    KNOWN_PHOTO_COSINE,
    compute_photo_kernel,
    compute_question_kernel,
)
from coatt_jax.pipeline.sampling import GOLDEN_RATIO
from coatt_jax.recipes.grounded.projection import PhotoComponents, project_questions

# These bound a model's size, an answer's time and the fit's time on any data set.
MAX_ROWS, MAX_WEIGHTS, MAX_LANDMARKS, MAX_SELECTION_ROWS = 20_000, 60_000_000, 1024, 2500
LAYER_SHARES = (0.1, 0.5, 0.9)
RIDGE = 0.2
CHUNK_ROWS = 2048

Arrays = dict[str, Any]
_log = logging.getLogger(__name__)


class KernelRidgeFit(NamedTuple):
    arrays: Arrays  # `KernelRidgeParams` without `stacking_weights`.
    arrays_without_first_fold: Arrays  # Of the same shapes, so that both share a compiled program.
    # Out of fold, for each row:
    kernel_scores: np.ndarray
    question_only_scores: np.ndarray
    is_known_photo: np.ndarray


def fit_kernel_ridge(
    question_vectors: np.ndarray,
    descriptors: np.ndarray,
    photo_of_row: np.ndarray,
    targets: scipy.sparse.csr_array,
    folds: np.ndarray,
) -> KernelRidgeFit:
    """The rows must be in random order. `descriptors` is [photos, 1 + layers, channels]."""
    targets = targets[:, : MAX_WEIGHTS // len(folds)]
    arrays = project_questions(question_vectors) | {"photo_of_row": photo_of_row.astype(np.int32)}
    components, questions = PhotoComponents.fit(descriptors), arrays["questions"].astype(np.float32)
    arrays |= _choose_photo_projection(components, questions, photo_of_row, targets, folds)
    photos = arrays["photos"].astype(np.float32)
    inverse = _invert_kernel(questions, photos[photo_of_row])
    weights = np.ascontiguousarray((targets.T @ inverse).T)
    landmarks = compute_question_kernel(questions @ questions[:MAX_LANDMARKS].T).astype(float)
    gram, moments = landmarks.T @ landmarks, (targets.T @ landmarks).T
    gram += RIDGE * np.eye(len(gram))
    arrays |= {"weights": weights, "question_only_weights": np.linalg.solve(gram, moments)}

    kernel_scores, question_scores = targets.toarray(), np.zeros_like(weights)
    is_known, without_first = np.zeros(len(folds), bool), arrays
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        residuals = _compute_residuals(inverse, weights, rows)
        kernel_scores[rows] -= residuals
        held_out = landmarks[rows]
        question_weights = np.linalg.solve(
            gram - held_out.T @ held_out, moments - (targets[rows].T @ held_out).T
        )
        question_scores[rows] = held_out @ question_weights
        is_kept = np.isin(np.arange(len(photos)), photo_of_row[folds != fold])
        is_known[rows] = _find_known_photos(photos, photos[is_kept], photo_of_row[rows])
        if fold == 0:
            without_first = arrays | {
                "weights": (weights - inverse[rows].T @ residuals) * (folds != 0)[:, None],
                "question_only_weights": question_weights,
                "photos": arrays["photos"] * is_kept[:, None],
            }
    return KernelRidgeFit(
        _narrow_weights(arrays),
        _narrow_weights(without_first),
        kernel_scores,
        question_scores,
        is_known,
    )


def _narrow_weights(arrays: Arrays) -> Arrays:
    return arrays | {
        "weights": arrays["weights"].astype(np.float16),
        "question_only_weights": arrays["question_only_weights"].astype(np.float32),
    }


def _choose_photo_projection(
    components: PhotoComponents,
    questions: np.ndarray,
    photo_of_row: np.ndarray,
    targets: scipy.sparse.csr_array,
    folds: np.ndarray,
) -> Arrays:
    """The one of `LAYER_SHARES` with the least out-of-fold squared error, on a sample of photos."""
    rows = np.argsort(photo_of_row * GOLDEN_RATIO % 1, kind="stable")[:MAX_SELECTION_ROWS]

    def compute_error(layer_share: float) -> float:
        photos = components.project(layer_share)["photos"].astype(np.float32)
        inverse = _invert_kernel(questions[rows], photos[photo_of_row[rows]])
        weights = (targets[rows].T @ inverse).T
        by_fold = (np.flatnonzero(folds[rows] == fold) for fold in np.unique(folds[rows]))
        return sum((_compute_residuals(inverse, weights, each) ** 2).sum() for each in by_fold)

    has_layers = components.is_layer_component.any()
    layer_share = min(LAYER_SHARES, key=compute_error) if has_layers else 0.0
    _log.debug("The layer means have %.2f of the photo vectors' variance", layer_share)
    return components.project(layer_share)


def _compute_residuals(inverse: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For G = (K + λI)⁻¹ and `weights` G Y, a fit without rows f has residuals G_ff⁻¹ (G Y)_f."""
    factor = scipy.linalg.cho_factor(inverse[np.ix_(rows, rows)].T, overwrite_a=True)
    return scipy.linalg.cho_solve(factor, weights[rows])


def _invert_kernel(questions: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """(K + `RIDGE` I)⁻¹, computed within one [rows, rows] array."""
    matrix = np.zeros((len(questions), len(questions)), np.float32)
    chunks = [slice(start, start + CHUNK_ROWS) for start in range(0, len(matrix), CHUNK_ROWS)]
    for rows in chunks:  # Only the lower triangle is read.
        by_question = compute_question_kernel(questions[rows] @ questions[: rows.stop].T)
        by_photo = compute_photo_kernel(photos[rows] @ photos[: rows.stop].T)
        matrix[rows, : rows.stop] = by_question * by_photo
    matrix[np.diag_indices_from(matrix)] += RIDGE
    factor = scipy.linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    inverse = scipy.linalg.lapack.spotri(factor, overwrite_c=True)[0].T
    for rows in chunks:
        inverse[rows, rows.start :] += np.triu(inverse[rows.start :, rows].T, 1)
    return inverse


def _find_known_photos(photos: np.ndarray, known: np.ndarray, indices: np.ndarray) -> np.ndarray:
    distinct, inverse = np.unique(indices, return_inverse=True)
    return ((photos[distinct] @ known.T).max(1, initial=0) > KNOWN_PHOTO_COSINE)[inverse]
