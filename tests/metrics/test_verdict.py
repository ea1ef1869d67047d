import numpy as np
import pytest

from coatt_jax.datasets import Example
from coatt_jax.metrics import coverage, score
from coatt_jax.metrics.answers import confusions
from coatt_jax.metrics.verdict import findings, headlines

EXAMPLES = [Example(0, f"{i}", "?", ("x",)) for i in range(200)]
SAID, LOW = "x" * 100 + "y" * 100, ["low probability"]


def scores(sure, reached=True, doubt=LOW, seen=0):
    doubts = [[]] * sure + [doubt] * (200 - sure)
    got = score(EXAMPLES, SAID, "exact", seen=np.arange(200) < seen, doubts=doubts)
    return got | {"sure_precision": 90.0, "sure_precision_reached": reached}


@pytest.mark.parametrize(
    ("sure", "reached", "said", "concern"),
    [
        (105, True, "sure of 52.50% of its answers, and on those accuracy is 95.24 (95%", False),
        (150, True, "falls short of the 90% asked for", True),
        (0, True, "sure of none", True),
        (0, False, "The 90% precision asked for is out of reach", True),
        (10, False, "out of reach", True),
    ],
)
def test_how_often_it_is_sure(sure, reached, said, concern):
    got = scores(sure, reached)
    assert said in headlines("test", got)[-1]
    assert any(advice for _, advice in findings("test", got)) == concern


def test_much_that_is_unfamiliar_is_told_of():
    odd = ["unfamiliar photo"]
    assert "100 have an unfamiliar photo" in headlines("test", scores(100, doubt=odd))[-1]
    assert "unfamiliar" not in str(headlines("test", scores(190, doubt=odd)))


def test_a_few_new_photos_promise_nothing():
    assert "Expect that figure" in findings("test", scores(0, seen=50))[0].advice
    assert "test on more" in findings("test", scores(0, seen=195))[0].advice


def test_the_curve_keeps_ties_together_and_the_unfamiliar_last():
    confidence, credit = np.array([0.99, 0.9, 0.6, 0.6, 0.3]), np.array([0, 1, 1, 0, 1])
    curve = coverage.curve(confidence, credit, [["unfamiliar photo"], [], LOW, LOW, LOW])
    assert curve.coverage.tolist() == [20, 60, 80, 100]
    assert curve.precision == pytest.approx([100, 200 / 3, 75, 60])
    assert curve.at([10, 20, 100]) == [(20, 100), (100, 60)]


def test_confusions_are_not_split_by_spelling():
    truth = [("Yes",), ("yes",), ("yes",), ("YES.", "no", "yes"), ("b", "A"), ("a", "B")]
    examples = [Example(0, "a", "?", each) for each in truth]
    said = ["no", "No", "no", "no", "c", "c"]
    assert confusions(examples, said) == {("yes", "no"): 4, ("A, b", "c"): 2}
