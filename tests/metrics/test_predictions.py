import json

import pytest

from coatt_jax.config import defaults
from coatt_jax.datasets import Example
from coatt_jax.datasets.tables.output import encode
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import layout
from coatt_jax.metrics.predictions import as_results, as_rows, read_predictions

EXAMPLES = [Example(i, f"/photos/{i % 4}.png", f"={i}?") for i in (7, 2**60 + 1, 10)]
ANSWERS = ["[unk]", "2", ""]
RESULTS = as_results(EXAMPLES, ANSWERS)


def read(tmp_path, content, name="predictions"):
    (tmp_path / name).write_bytes(content.encode())
    return read_predictions(tmp_path / name, EXAMPLES, layout(defaults()))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RESULTS),
        "\ufeff" + json.dumps(RESULTS[::-1], indent=2),
        json.dumps(RESULTS).replace('"2"', "2").replace(": 7", ': "7"'),
        "[unk]\n2\n\n",
        "\ufeff[unk]\r\n2 \r\n\r\n\r\n",
    ],
)
def test_both_formats_give_the_answers_in_order(tmp_path, content):
    assert read(tmp_path, content) == ANSWERS


def test_mismatched_ids_are_counted_with_examples(tmp_path):
    entries = [{"question_id": i, "answer": "x"} for i in (7, 7, *range(100, 110))]
    with pytest.raises(UserError) as caught:
        read(tmp_path, json.dumps(entries))
    assert str(caught.value).splitlines()[1:] == [
        f"  2 missing from the file: {2**60 + 1}, 10",
        "  10 not in the test split: 100, 101, 102, 103, 104, ...",
        "  1 given more than once: 7",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "a\nb\n", "2 lines.* 3 questions"),
        ("a.json", "[", "not valid JSON"),
        ("a.txt", '{"7": "a"}', "must hold a list"),
        ("a.json", '[{"question_id": 7, "answer": null}]', "entry 1"),
    ],
)
def test_bad_files_are_explained(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, name)


BIG = 2**60 + 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", f'10,blue\n7,"red, dark"\n{BIG},-1\n'),
        ("p.txt", f"10\tblue\n7\tred, dark\n\n{BIG}\t-1\n"),
        ("p.csv", f"My run\nID;Prediction\n10;blue\n7.0;red, dark\n{BIG};-1"),
        ("p.csv", 'answer\n"red, dark"\n-1\nblue\n'),
        ("p.csv", ',answer\n0,"red, dark"\n1,-1\n2,blue\n'),
        # As `predict` writes it for a table that holds further rows, and so has other ids.
        (
            "p.csv",
            "question_id,image,question,answer,probability,answer_2\n0,x/2.png,'=10?,blue,.5,red\n"
            f"1,x/3.png,'=7?,\"red, dark\",.5,red\n2,x/1.png,'={BIG}?,-1,.5,red\n"
            "3,x/0.png,'=7?,no,.5,a",
        ),
    ],
)
def test_tables_of_predictions(tmp_path, name, content):
    assert read(tmp_path, content, name) == ["red, dark", "-1", "blue"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl"])
def test_a_runs_own_table_gives_its_predictions_and_not_the_truth(tmp_path, suffix):
    examples = [example._replace(answers=("truth",)) for example in EXAMPLES]
    rows = as_rows(examples, predicted_answer=["=a", "b", "'c"])
    (path := tmp_path / f"p{suffix}").write_bytes(encode(rows, suffix))
    assert read_predictions(path, examples, layout(defaults())) == ["=a", "b", "'c"]


def test_numbers_with_commas_are_answers_and_wrong_ids_are_refused(tmp_path):
    assert read(tmp_path, "1,000\n2,500\n3,000", "p.txt") == ["1,000", "2,500", "3,000"]
    with pytest.raises(UserError, match="3 missing from the file"):
        read(tmp_path, "1,red\n2,red\n3,red", "p.csv")
    with pytest.raises(UserError, match="Give it a header"):
        read(tmp_path, "a.png,red\nb.png,red\nc.png,red", "p.csv")


def test_a_users_column_is_not_replaced_by_ours():
    example = Example(3, "a", "?", cells={"Probability": "high", "note": "x"})
    assert as_rows([example], probability=[0.5]) == [
        {"question_id": 3, "own_Probability": "high", "note": "x", "probability": 0.5}
    ]
