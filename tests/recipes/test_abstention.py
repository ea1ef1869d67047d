import numpy as np
import pytest

from coatt_jax.inference.calibration import HeldOut, sure_threshold
from coatt_jax.models.abstention import AbstentionPolicy, Prediction, compute_confidence_features
from coatt_jax.recipes import abstention
from coatt_jax.text.support import Support


def held_out(count, seed, best=1.0):
    rng = np.random.default_rng(seed)
    confidence = rng.random(count)
    return HeldOut(confidence, (rng.random(count) < best * confidence).astype(float))


@pytest.mark.parametrize("precision", [0.7, 0.9, 0.97])
def test_the_threshold_gives_that_precision_on_other_answers(precision):
    threshold, (confidence, credit) = (
        sure_threshold(held_out(5000, 0), precision),
        held_out(50_000, 1),
    )
    assert credit[confidence >= threshold].mean() == pytest.approx(precision, abs=0.02)


@pytest.mark.parametrize(
    "found",
    [
        held_out(5000, 0, best=0.6),
        HeldOut(np.full(3, 0.99), np.ones(3)),  # Three right answers prove nothing.
        HeldOut(np.ones(100), np.arange(100) < 50),  # Equal ones cannot be parted.
        HeldOut(np.zeros(0), np.zeros(0)),
    ],
)
def test_a_precision_that_is_not_shown_leaves_no_answer_sure(found):
    assert sure_threshold(found, 0.9) > 1


def cloud(count, seed, shift=0.0):
    """It varies along the first 8 of its 32 directions."""
    spread = np.repeat([0.5, 0.02], [8, 24])
    return np.random.default_rng(seed).normal(
        np.eye(32)[0] + shift * np.eye(32)[-1], spread, (count, 32)
    )


@pytest.mark.parametrize(
    "build", [abstention.build_plain_detector, abstention.build_whitened_detector]
)
def test_its_own_kind_is_familiar_and_another_is_not(build):
    detector = abstention.fit_detector(cloud(500, 0), np.arange(500) % 5, build)
    assert detector.is_outlier(cloud(2000, 1)).mean() < 0.05
    assert detector.is_outlier(cloud(2000, 2, shift=3)).mean() > 0.97


def test_one_training_question_still_allows_rewordings():
    vectors, folds = np.tile(np.eye(8)[:1], (50, 1)), np.arange(50) % 5
    detector = abstention.fit_detector(vectors, folds, abstention.build_whitened_detector)
    arrays = AbstentionPolicy(90.0, 0.5, 0.0, detector, detector).to_arrays()
    queries = np.array([np.eye(8)[0] + step * np.eye(8)[1] for step in (0, 0.5, 3)])
    result = AbstentionPolicy.from_arrays(arrays).find_unfamiliar_questions([[1]] * 3, queries)
    assert result.tolist() == [False, False, True]


POLICY = AbstentionPolicy(90.0, 0.5, 0.25, abstention.build_plain_detector(np.eye(2)))


def test_without_an_encoder_new_words_make_a_question_unfamiliar():
    ids = np.array([[5, 6, 7, 1], [5, 1, 0, 0]])
    assert POLICY.find_unfamiliar_questions(ids, None).tolist() == [False, True]
    assert POLICY.list_doubts(Prediction(["it"], [5], "cat", 0.5), False, False) == []
    assert len(POLICY.list_doubts(Prediction(["it"], [5], "cat", 0.49), True, True)) == 3


def test_yes_or_no_to_an_open_question_is_never_sure():
    for answer, expected in (("No.", ["wrong kind of answer"]), ("left", [])):
        prediction = Prediction(["where", "is", "it"], [2, 3, 4], answer, 1.0)
        assert POLICY.list_doubts(prediction, False, False) == expected


def test_the_confidence_model_finds_precision_that_the_probability_lacks():
    """Answers are right when the candidates agree. Those with another doubt are left out."""
    rng = np.random.default_rng(0)
    rows = [
        abstention.HeldOutRow(
            Prediction(["it"], [2], "cat", rng.uniform(0.4, 0.6), [agreement]),
            Support(1.0, ["it"] * (index % 2), False),
            float(agreement > 0.5 and not index % 2),
        )
        for index, agreement in enumerate(rng.random(2000))
    ]
    assert abstention.fit_confidence(rows, 0.9, fit_weights=False)[1] > 1
    weights, threshold = abstention.fit_confidence(rows, 0.9, fit_weights=True)
    log_odds = np.array([compute_confidence_features(*row[:2]) @ weights for row in rows[::2]])
    is_sure = 1 / (1 + np.exp(-log_odds)) >= threshold
    credit = np.array([row.credit for row in rows[::2]])
    assert is_sure.mean() > 0.45 and credit[is_sure].mean() >= 0.9
