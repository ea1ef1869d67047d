import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from coatt_jax.datasets.tables import files
from coatt_jax.datasets.tables import rows as table_rows
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.tables.samples import (
    CSV,
    HEADER,
    RECORDS,
    ROWS,
    add_photos,
    cells,
    configured,
    delimited,
    many,
    questions,
    save,
    save_workbook,
)

SAME_TABLE = {
    "plain.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";"),
    "declared.csv": "sep=~\n" + delimited([HEADER, *ROWS], delimiter="~"),
    "tabs.tsv": delimited([HEADER, *ROWS], delimiter="\t"),
    "titled.csv": 'Survey, May; "draft\nQuestions\n\n' + CSV,
    "blank.csv": delimited([[], HEADER, ["", "", ""], *ROWS, [" "], []]),
    "named.csv": delimited([["File Name", " QUESTION ", "Answers"], *ROWS]),
    "indexed.csv": delimited([["", *HEADER], *([i, *row, ""] for i, row in enumerate(ROWS))]),
    "joined.csv": delimited([HEADER, *ROWS[:2], ["\ufeffimage", *HEADER[1:]], *ROWS[2:]]),
    "list.json": json.dumps(RECORDS, indent=1).replace('"2"', "2"),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "pasted.csv": CSV.replace("is it", "is\u00a0it"),
    "fenced.csv": f"```csv\n{CSV}```\n".replace("stop", "st\0op").replace(
        "007", "\x1b[1m007\x1b[0m"
    ),
    "edited.json": "// Mine\n" + json.dumps({"rows": RECORDS}, indent=1).replace("\n  }", ",\n  }"),
    "commas.jsonl": "# Mine\n" + "".join(f"{json.dumps(row)},\n" for row in RECORDS),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_one_table_saved_in_many_ways(name):
    assert cells(questions(save(name, SAME_TABLE[name]))) == ROWS


def test_unquoted_tsv_keeps_its_quotation_marks():
    text = 'image\tquestion\tanswer\n1\t"Stop" is where?\t5" up\n2\t"Why?\tno'
    assert cells(questions(save("q.tsv", text))) == [
        ["1.jpg", '"Stop" is where?', '5" up'],
        ["2.jpg", '"Why?', "no"],
    ]


def test_workbook_cells_read_as_they_look():
    values = [2.0, 0.1 + 0.2, "007", True, datetime.datetime(2020, 1, 2), datetime.time(10, 30)]
    rows = [["Title"], [], HEADER, *([7, "What?", value] for value in values)]
    found = questions(save_workbook({"notes": [["hello"]], "data": rows}, merge="A4:A6"))
    shown = ["2", "0.3", "007", "true", "2020-01-02", "10:30"]
    assert cells(found) == [["7.jpg", "What?", answer] for answer in shown]


def test_two_sheets_of_questions_are_ambiguous():
    with pytest.raises(UserError, match="'a', 'b' all hold questions"):
        questions(save_workbook({"a": [HEADER, ROWS[0]], "b": [HEADER, ROWS[1]]}))


def test_json_answers_types_and_ids():
    record = {"image_id": 1, "question": "What?", "question_id": 2**53 + 1, "Type": "colour"}
    record |= {"answer": "a", "answers": [{"answer": "a"}, "b", 2.5, None]}
    (example,) = questions(save("q.json", json.dumps([record])))
    assert example[2:6] == ("What?", ("a", "b", "2.5"), "a", "colour")
    assert example.id == 2**53 + 1


def test_types_that_differ_in_case_are_one():
    text = many("image,question,answer,type", "{0},what?,yes,CT") + "\n1,why?,no,ct"
    dataset = load_dataset(configured(train=save("q.csv", text)))
    assert {e.type for split in dataset.splits.values() for e in split} == {"CT"}


def test_a_stray_cell_far_from_the_rest_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save("q.xlsx")
    with pytest.raises(UserError, match="reaches cell XFD1000000"):
        questions("q.xlsx")


def test_columns_named_in_the_config():
    path = save("q.csv", "Bild;Frage;A;B;answer\n1;Was?;ja;nein;x")
    found = questions(path, image_column="bild", question_column="Frage", answer_column="A, B")
    assert cells(found) == [["1.jpg", "Was?", "ja", "nein"]]


@pytest.mark.parametrize(
    ("written", "file"),
    [
        ("cat", "pets/Cat.PNG"),
        ("CAT.png", "pets/Cat.PNG"),
        ("pets\\cat", "pets/Cat.PNG"),
        ("photos/1.jpg", "1.jpg"),
        ("C:\\Users\\me\\photos\\pets\\Cat.PNG", "pets/Cat.PNG"),
        ("b/scan", "b/scan.png"),
        ("42", "0042.jpg"),
        ("7", "7.jpg"),
        ("7.0", "7.jpg"),
        ("007", "007.jpg"),
        ("café.1", "cafe\u0301.1.webp"),
        ("scan", UserError("may be a/scan.png or b/scan.png")),
        ("twin", UserError("may be twin.jpg or twin.png")),
        ("other/1.jpg", UserError("no photo")),
        ("1.png", UserError("no photo")),
    ],
)
def test_finding_photos(written, file):
    add_photos("pets/Cat.PNG", "pets/cat.txt", "a/scan.png", "b/scan.png", "0042.jpg", "007.jpg")
    add_photos("cafe\u0301.1.webp", "twin.jpg", "twin.png")
    Path("photos/pets/loop").symlink_to("..")
    path = save("q.csv", f"image,question\n{written},What?")
    if isinstance(file, UserError):
        with pytest.raises(UserError, match=str(file)):
            questions(path)
    else:
        assert questions(path)[0].image == str(Path("photos", file).absolute())


def test_bad_rows_are_listed_together_and_skipped_only_on_request():
    bad = {
        "gone,What?,yes": "no photo 'gone'",
        "1,,yes": "The question is empty",
        "1,What?, ": "there is no answer",
        "1,What, then?,yes": "4 fields",
        "1,What?": "2 fields",
        f"1,{'a' * 1001},yes": "The question has 1,001",
        '1,"What?,yes': "a quotation mark",
    }
    header, rest = many().split("\n", 1)
    named = {
        "train": save("train.csv", "\n".join([header, *bad, rest])),
        "val": save("val.jsonl", f"{json.dumps(RECORDS[0])}\n{{oops\n"),
        "test": save("test.json", f"[\n{json.dumps(RECORDS[1])},\n\n3]"),
    }
    with pytest.raises(UserError, match="9 bad rows") as refusal:
        load_dataset(configured(**named))
    dataset = load_dataset(configured(**named, skip_bad_rows=True))
    assert [len(split) for split in dataset.splits.values()] == [60, 1, 1]
    expected = [f"train.csv, line {i}: {cause}" for i, cause in enumerate(bad.values(), 2)]
    for line in [*expected, "val.jsonl, line 2: not valid", "test.json, line 4: not a JSON"]:
        assert line in str(refusal.value)
        assert line in dataset.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.csv", "image,question,answer\n1,Café?,sí".encode("cp1252"), "line 2.*data.encoding"),
        ("q.csv", CSV.encode("utf-16"), "data.encoding"),
        ("q.csv", many().encode("utf-16-le"), "data.encoding"),
        ("q.csv", "", "is empty"),
        ("q.csv", "image,question,answer\n", "no rows"),
        ("q.csv", "image;text;answer\n1;a;b", "'text'.*data.question_column"),
        ("q.csv", "image,question\n1,a", "data.answer_column"),
        ("q.csv", "image,question,answer,Answer\n1,a,b,c", "2 columns are named 'answer'"),
        ("q.csv", "image,question,answer,answer1\n1,a,b,c", "mere choices"),
        ("q.csv", "image,question,answers\n1,a,[b", "cannot read the list"),
        ("q.csv", "image,question,answer,split\n1,a,b,later", "the split is 'later'"),
        ("q.json", '[{"image": 1},\n{"image": 2}', "line 2: not valid JSON"),
        ("q.json", "[" * 100_000, "nested too deeply"),
        ("q.jsonl", '{"image": 1, "question": "\\ud83d", "answer": 1}', "half of a character"),
        ("q.xlsx", CSV, "no xlsx workbook"),
        ("q.parquet", CSV, "no Parquet or Arrow file"),
        ("q.pdf", CSV, "must be a .csv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(name, content, cause):
    with pytest.raises(UserError, match=cause):
        load_dataset(configured(train=save(name, content)))


def test_another_encoding_is_read_once_named():
    assert cells(questions(save("q.csv", CSV.encode("utf-16")), encoding="utf-16")) == ROWS


@pytest.mark.parametrize(
    ("module", "limit"), [(files, "MAX_TABLE_BYTES"), (table_rows, "MAX_TABLE_ROWS")]
)
def test_limits(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 4)
    with pytest.raises(UserError, match="a table may"):
        questions(save("q.csv", CSV))


@pytest.mark.parametrize("row", ["{0},what {1}?,yes", "case{0}/scan,what {1}?,yes"])
def test_splits_by_name_need_no_photos(row):
    add_photos(*(f"case{i}/scan.png" for i in range(30)))
    config = configured(train=save("q.csv", many(row=row)), test_fraction=0.2, split_by="name")
    splits = load_dataset(config).splits.values()
    assert [len(split) for split in splits] == [44, 4, 12]
    assert sum(len({e.image for e in split}) for split in splits) == 30
    assert all([e.id for e in split] == list(range(len(split))) for split in splits)
    shutil.rmtree("photos")
    blind = load_dataset(config, images=False).splits.values()
    assert [[str(Path(e.image).with_suffix("")) for e in split] for split in splits] == [
        [e.image for e in split] for split in blind
    ]


def test_scoring_skips_the_rows_that_training_skipped():
    config = configured(train=save("q.csv", many(images=range(40))), skip_bad_rows=True)
    assert load_dataset(config, images=False) == load_dataset(config)


def test_a_split_column():
    names = ["Train", "train", "DEV.", "ｖalidation", "test"]
    rows = [[*row, name] for row, name in zip(ROWS, names, strict=True)]
    path = save("photos/q.csv", delimited([[*HEADER, "split"], *rows]))
    for named in {"train": path}, {"train": path, "val": path, "test": path}:
        splits = load_dataset(configured(**named, image_dir="")).splits.values()
        assert [cells(split) for split in splits] == [ROWS[:2], ROWS[2:4], ROWS[4:]]


def test_a_test_file_without_answers():
    test = save("test.csv", "question_id,image,question\n70,1,Why?\n50,2,How?")
    dataset = load_dataset(configured(train=save("q.csv", many()), test=test))
    assert [(e.id, e.answers) for e in dataset.unanswered["unanswered"]] == [(70, ()), (50, ())]
    assert dataset.test and all(example.answers for example in dataset.test)


@pytest.mark.parametrize(("second", "cause"), [("5", "is used twice"), ("q6", "is no integer")])
def test_unusable_ids_give_way_to_positions(second, cause, caplog):
    found = questions(save("q.csv", f"question_id,image,question\n5,1,Why?\n{second},2,How?"))
    assert [example.id for example in found] == [0, 1]
    assert f"line 3: question_id '{second}' {cause}" in caplog.text


def test_daquar_as_a_csv(real_data):
    config = configured(
        train=str(real_data / "daquar_csv/data_train.csv"),
        test=str(real_data / "daquar_csv/data_eval.csv"),
        image_dir=str(real_data / "daquar/nyu_depth_images"),
    )
    dataset = load_dataset(config)
    assert (len(dataset.train) + len(dataset.val), len(dataset.test)) == (9974, 2494)
    assert cells(dataset.test[1:2]) == [["image1341.jpg", "what is at the right bottom", "table"]]


def test_an_unreadable_photo_is_a_bad_row():
    Path("photos/3.jpg").write_text("not a photo")
    with pytest.raises(UserError, match="2 bad rows:\n  q.csv, line 8: .*3.jpg is not an image"):
        load_dataset(configured(train=save("q.csv", many())))
    kept = load_dataset(configured(train="q.csv", skip_bad_rows=True))
    assert sum(map(len, kept.splits.values())) == len(questions("q.csv", skip_bad_rows=True)) == 58


def test_a_lone_test_table_is_whole_and_scoring_it_needs_no_photos():
    config = configured(test=save("q.csv", many(row="gone/{0}.png,what {1}?,yes")))
    assert len(load_dataset(config, images=False).test) == 60
    with pytest.raises(UserError, match="chosen by what their photos show"):
        load_dataset(configured(train="q.csv"), images=False)
