import json

import pytest

from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.tables.samples import (
    configured,
    delimited,
    many,
    questions,
    save,
)


@pytest.mark.parametrize(
    ("columns", "answers"),
    [
        ({"answers": '["a, b", 2]'}, ("a, b", "2")),
        ({"answers": "['a', \"it's\"]"}, ("a", "it's")),
        ({"answers": "['a' 'b'\n 'c']"}, ("a", "b", "c")),
        ({"answers": "[{'answer': 'a', 'sure': True}, {'answer': 2}]"}, ("a", "2")),
        ({"answer": "['a', 'b']"}, ("a", "b")),
        ({"answer": "[0, 1]"}, ("[0, 1]",)),
        ({"Answer 1": "a", "Answer 2": "", "Answer 3": "a"}, ("a", "a")),
        ({"answer": "a", "answer2": "b"}, ("a", "b")),
        ({"answer": "a", "answers": '["a", "b"]'}, ("a", "b")),
    ],
)
def test_several_answers(columns, answers):
    rows = [["image", "question", *columns], ["1", "What?", *columns.values()]]
    assert questions(save("q.csv", delimited(rows)))[0].answers == answers


def test_spellings_of_one_answer_are_joined():
    said = ["Yes.", "yes", "yes", "2.0", "2", "007", "7"]
    text = many(row="{0},what {1}?,no") + "".join(f"\n1,why?,{each}" for each in said)
    config = configured(
        train=save("q.csv", text),
        val=save("v.csv", many()),
        test=save("t.csv", many(row="{0},a{1},YES!")),
    )
    dataset = load_dataset(config)
    assert [e.answers[0] for e in dataset.train[-7:]] == ["yes"] * 3 + ["2", "2", "007", "7"]
    assert (dataset.test[0].answers, dataset.test[0].cells["answer"]) == (("yes",), "YES!")


@pytest.mark.parametrize(
    ("answers", "said", "scoring"),
    [
        (["grey", "gray", "mid grey"], "auto", None),
        (["grey", "Grey", "gray"], "auto", None),
        (["grey", "gray", "mid grey"], "any", "any"),
        (["grey", "gray", "mid grey"], "votes", "votes"),
        (["grey", "grey", "white"], "auto", "votes"),
        (["grey", "gray"], "auto", "votes"),
    ],
)
def test_what_a_list_means_is_not_guessed(answers, said, scoring):
    rows = [{"image": i, "question": "What?", "answers": answers} for i in range(9)]
    config = configured(train=save("q.json", json.dumps(rows)), answer_lists=said)
    if scoring:
        assert load_dataset(config).scoring == scoring
    else:
        with pytest.raises(UserError, match="line 1: is each of .*answer_lists=any"):
            load_dataset(config)
