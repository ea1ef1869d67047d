import json

import pytest

from coatt_jax.datasets import Example
from coatt_jax.metrics import correctness


def credit(answers, prediction, scoring):
    return correctness([Example(0, "a", "?", tuple(answers))], [prediction], scoring)[0]


@pytest.mark.parametrize(
    ("scoring", "answers", "prediction", "expected"),
    [
        ("exact", ["Yes"], " yes ", 1),
        ("exact", ["007"], "7", 0),
        ("exact", ["a, b"], "b, a", 0),
        ("set", ["book", "scissor"], "Scissor,book", 1),
        ("set", ["book", "scissor"], "book", 0),
        ("set", ["book"], "book, scissor", 0),
        ("votes", "a", "A", 1),
        ("votes", "a", "b", 0),
        ("votes", "ab", "b", 1),
        ("votes", "aab", "a", 1),
        ("votes", "aab", "b", 0.3),
        ("votes", "a" * 96 + "bbbb", "b", 0.12),
        ("vqa", ["t-shirt"] * 10, "t shirt", 0),
        ("vqa", ["t-shirt"] * 9 + ["x"], "The T shirt.", 1),
        ("vqa", ["1,000"] * 9 + ["x"], "1000", 1),
        ("vqa", ["2.5"] * 9 + ["x"], "25", 0),
        ("vqa", ["none", "zero"] + ["x"] * 8, "0", 0.6),
        ("vqa", ["don't know"] * 9 + ["x"], "dont know", 1),
        ("vqa", ["it's"] * 9 + ["x"], "its", 0),
    ],
)
def test_rules(scoring, answers, prediction, expected):
    assert credit(answers, prediction, scoring) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["votes", "vqa"])
def test_ten_votes_earn_the_vqa_credit(scoring):
    earned = [credit("y" * n + "z" * (10 - n), "y", scoring) for n in range(11)]
    assert earned == pytest.approx([0, 0.3, 0.6, 0.9] + [1] * 7)


def test_every_case_agrees_with_the_official_evaluator(real_data):
    lines = (real_data / "vqa_scoring/cases.jsonl").read_bytes().splitlines()
    assert len(lines) == 1494
    for case in map(json.loads, lines):
        ours = 100 * credit(case["answers"], case["prediction"], "vqa")
        assert ours == pytest.approx(case["accuracy"]), case
