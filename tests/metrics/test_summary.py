import numpy as np
import pytest

from coatt_jax.datasets import Example
from coatt_jax.errors import UserError
from coatt_jax.metrics import score
from coatt_jax.metrics.blind import BlindBaseline
from coatt_jax.metrics.verdict import headlines


def scores(examples, predictions, scoring="exact"):
    return score(examples, predictions, scoring)


def test_groups():
    rows = [("number", "how many"), ("other", "what"), ("other", "why")]
    examples = [Example(0, "a", "?", ("y",) * 10, "y", *row) for row in rows]
    got = scores(examples, "yyn", "vqa")
    assert (got["questions"], got["accuracy"]) == (3, 66.67) and "by_form" not in got
    assert got["by_type"] == {"number": 100, "other": 50}
    assert got["by_question_type"] == {"how many": 100, "what": 100, "why": 0}
    assert got["questions_by_type"] == {"number": 1, "other": 2}
    assert got["by_type_interval"]["number"] == scores(examples[:1], "y")["accuracy_interval"]


def test_yes_or_no_is_set_against_open_questions():
    truth = [("Yes.",), ("nein",), ("no", "no", "maybe"), ("red",), ("no", "2", "2")]
    examples = [Example(0, f"{i}", "?", each) for i, each in enumerate(truth)]
    blind = BlindBaseline.fit(examples[:1])
    got = score(examples, ["yes", "ja", "no", "red", "2"], "votes", blind=blind)
    assert got["by_form"] == {"open": 100, "yes/no": 66.67}
    assert got["questions_by_form"] == {"open": 2, "yes/no": 3}
    assert got["by_form_question_only"] == {"open": 0, "yes/no": 33.33}


def test_sure_answers_are_scored_apart():
    examples = [Example(0, f"{i}", "?", ("x",)) for i in range(4)]
    low, both = ["low probability"], ["unfamiliar photo", "low probability"]
    got = score(examples, "xyxx", "exact", doubts=[[], [], low, both])
    assert (got["coverage"], got["questions_when_sure"], got["accuracy_when_sure"]) == (50, 2, 50)
    assert got["questions_by_doubt"] == {"low probability": 2, "unfamiliar photo": 1}
    never = score(examples, "xyxx", "exact", doubts=[low] * 4)
    assert (never["coverage"], never["accuracy_when_sure"]) == (0, None)


def test_sets_are_also_scored_on_their_single_answers():
    examples = [Example(0, "a", "?", ("x",)), Example(1, "a", "?", ("x", "y"))]
    got = scores(examples, "xx", "set")
    assert (got["accuracy"], got["accuracy_single_answer"]) == (50, 100)
    assert (got["questions_single_answer"], got["by_type"]) == (1, {})


@pytest.mark.parametrize("questions_per_image", [1, 8])
def test_the_interval_is_set_by_images_not_questions(questions_per_image):
    examples = [Example(0, f"{i}", "?", (f"{i % 2}",)) for i in range(400)] * questions_per_image
    got = scores(examples, "0" * len(examples))
    margin = 1.96 * 50 / 400**0.5
    assert got["accuracy_interval"] == pytest.approx([50 - margin, 50 + margin], abs=0.6)
    assert scores(examples[::-1], "0" * len(examples)) == got


def test_nothing_to_score_is_refused():
    with pytest.raises(UserError, match="no answered"):
        scores([], [])


def test_seen_photos_are_set_apart():
    examples = [Example(0, f"{i}", "?", ("x",)) for i in range(4)]
    got = score(examples, "xxxy", "exact", seen=np.array([True, True, False, False]))
    assert (got["accuracy"], got["seen_images"], got["accuracy_new_images"]) == (75, 50, 50)
    assert "50.00% of the test questions are about photos that were" in headlines("test", got)[1]
    assert score(examples, "xxxy", "exact", seen=np.ones(4, bool))["accuracy_new_images"] is None
    assert "accuracy_new_images" not in score(examples, "xxxy", "exact", seen=np.zeros(4, bool))


def test_the_lead_over_the_questions_alone_is_paired():
    train = [("Is it red?", "yes"), ("Is it not red?", "no"), ("How many are red?", "2")] * 5
    blind = BlindBaseline.fit([Example(0, "a", question, (said,)) for question, said in train])
    asked = [("is it RED, then", "yes"), ("is it not red", "yes"), ("how many cups", "2")] * 40
    test = [Example(0, f"{i}", question, (said,)) for i, (question, said) in enumerate(asked)]
    same = score(test, blind.predict(test), "exact", blind=blind)
    assert same["accuracy_question_only"] == 66.67
    assert same["lead_over_question_only_interval"] == pytest.approx([-2, 2], abs=0.6)
    lucky = score(test[1:2], ["yes"], "exact", blind=blind)
    assert lucky["lead_over_question_only"] == 100 and "not shown" in headlines("test", lucky)[-1]
    worse = score(test, ["2"] * 120, "exact", blind=blind)
    assert worse["lead_over_question_only"] == -33.33 and "loses to" in headlines("test", worse)[-1]
    assert blind.predict([Example(0, "a", "is it red", choices=("new", "no"))]) == ["no"]


@pytest.mark.parametrize(
    ("answer", "said", "same"),
    [("Yes.", "yes", 1), ("2.0", "2", 1), ("-3.00", "-3.", 1), ("是。", "是", 1), ("?", "?", 1)]
    + [("007", "7", 0), ("007.0", "007", 0), ("1.10", "1.1", 0), ("C++", "c", 0), ("?", "!", 0)],
)
def test_a_users_answers_match_loosely_and_official_ones_do_not(answer, said, same):
    examples = [Example(0, "a", "?", (answer,))]
    assert scores(examples, [said], "votes")["accuracy"] == 100 * same
    assert scores(examples, [said], "exact")["accuracy"] == 100 * (answer == said)
