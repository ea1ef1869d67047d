import numpy as np
import pytest
import scipy.sparse

from coatt_jax.models.grounded.kernel_ridge import compute_photo_kernel, compute_question_kernel
from coatt_jax.recipes.grounded import kernel_ridge
from coatt_jax.recipes.grounded.stacking import OutOfFoldScores, fit_stacking_weights


def test_out_of_fold_scores_equal_those_of_a_fit_without_the_fold(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "CHUNK_ROWS", 16)
    rng = np.random.default_rng(0)
    photo_of_row, targets = np.arange(60) % 20, np.eye(5, dtype="f4")[rng.integers(5, size=60)]
    folds = np.where(photo_of_row < 10, photo_of_row % 3, np.arange(60) // 20)
    vectors, descriptors = (rng.normal(size=s).astype("f4") for s in ((60, 6), (20, 3, 700)))
    fit = kernel_ridge.fit_kernel_ridge(
        vectors, descriptors, photo_of_row, scipy.sparse.csr_array(targets), folds
    )
    q, v = fit.arrays["questions"].astype(float), fit.arrays["photos"].astype(float)[photo_of_row]
    by_question = compute_question_kernel(q @ q.T)
    kernel = by_question * compute_photo_kernel(v @ v.T)

    def solve(gram, right_side):
        return np.linalg.solve(gram + kernel_ridge.RIDGE * np.eye(len(gram)), right_side)

    np.testing.assert_allclose(fit.arrays["weights"], solve(kernel, targets), atol=2e-3)
    for fold in range(3):
        held_out, kept = folds == fold, folds != fold
        weights = solve(kernel[kept][:, kept], targets[kept])
        expected = kernel[held_out][:, kept] @ weights
        np.testing.assert_allclose(fit.kernel_scores[held_out], expected, atol=1e-4)
        x = by_question[kept]
        expected = by_question[held_out] @ solve(x.T @ x, x.T @ targets[kept])
        np.testing.assert_allclose(fit.question_only_scores[held_out], expected, atol=1e-4)
    stored = kernel[folds == 0] @ fit.arrays_without_first_fold["weights"]
    np.testing.assert_allclose(stored, fit.kernel_scores[folds == 0], atol=5e-3)
    assert fit.is_known_photo.tolist() == (photo_of_row >= 10).tolist()


@pytest.fixture
def stack():
    """The co-attention is informative on new photos alone, and the kernel on known ones."""
    rng, row_count = np.random.default_rng(0), 2000
    labels, is_known = rng.integers(30, size=row_count), np.arange(row_count) % 2 == 1
    targets, noise = np.eye(30)[labels], rng.normal(size=(3, row_count, 30))
    logits = 2.5 * targets * ~is_known[:, None] + noise[0]
    kernel_scores = 0.1 * (2.5 * targets * is_known[:, None] + noise[1])

    def fit(logit_scale=1):
        scores = OutOfFoldScores(logit_scale * logits, kernel_scores, 0.01 * noise[2, :, :20])
        weights, leaderboards = fit_stacking_weights(
            scores, targets, is_known, lambda rows, predicted: 1.0 * (predicted == labels[rows])
        )
        cases = np.flatnonzero(~is_known), np.flatnonzero(is_known)
        accuracies = [
            100 * np.mean(scores.combine(rows, each).argmax(1) == labels[rows])
            for rows, each in zip(cases, weights, strict=True)
        ]
        return accuracies, leaderboards

    return fit


def test_the_model_is_as_accurate_as_its_best_candidate_in_each_case(stack):
    accuracies, (new, known) = stack()
    assert (new.case, known.case, new.row_count) == ("new photos", "known photos", 1000)
    assert accuracies == pytest.approx([max(each.accuracies.values()) for each in (new, known)])
    assert new.accuracies["co-attention"] > 50 > 10 > new.accuracies["kernel ridge"]
    assert known.accuracies["kernel ridge"] > 50 > 10 > known.accuracies["co-attention"]


def test_without_logits_there_is_no_co_attention_candidate(stack):
    _, (_, known) = stack(logit_scale=0)
    assert set(known.accuracies) == {"stack", "kernel ridge", "question only"}
