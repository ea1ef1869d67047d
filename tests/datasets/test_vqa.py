from pathlib import Path

import pytest

from coatt_jax.datasets import vqa
from coatt_jax.datasets import vqa_files as parser
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.sources import make_config, vqa_files, write, zipped

ANNOTATIONS = "v2_mscoco_val2014_annotations.json"
PARTS = ("train2014", "val2014", "test2015", "test-dev2015")


def load(tmp_path, files, name="vqa_v2", images=False, **data):
    config = make_config(tmp_path, name, dir=write(tmp_path / "data", files), **data)
    return load_dataset(config, images=images)


def test_annotations_are_joined_by_id(tmp_path):
    data = load(tmp_path, vqa_files(parts=PARTS))
    image = str(tmp_path / "data/val2014/COCO_val2014_000000000001.jpg")
    answers = ("red",) * 9 + ("1",)
    assert data.test[1][:-1] == (
        2**41 + 1,
        image,
        "What color?",
        answers,
        "red",
        "other",
        "what color",
        (),
    )
    assert list(data.unanswered) == ["test-dev", "test2015"] and not data.notes
    first = data.unanswered["test-dev"][0]
    assert first.image.endswith("test2015/COCO_test2015_000000000000.jpg") and not first.answers


def test_multiple_choice_is_v1_only(tmp_path):
    data = load(tmp_path, vqa_files("", "MultipleChoice"), "vqa_v1", multiple_choice=True)
    assert data.test[0].choices == data.unanswered["test2015"][0].choices == ("red", "blue")
    with pytest.raises(UserError, match="Only VQA v1"):
        load(tmp_path, vqa_files(), multiple_choice=True)


def test_a_split_that_is_trained_on_is_not_scored(tmp_path):
    data = load(tmp_path, vqa_files(), train_on="train+val")
    assert (len(data.train), len(data.val), data.test) == (14, 2, [])
    assert "no test score" in data.notes[0]


def test_missing_test_files_are_noted_and_not_downloaded(tmp_path):
    data = load(tmp_path, vqa_files(parts=PARTS[:2]), download=True)
    assert not data.unanswered and "whole test set" in data.notes[0]
    assert list(load(tmp_path, vqa_files(), download=True).unanswered) == ["test2015"]
    photos = write(tmp_path / "coco", {"train2014/a": b"a", "val2014/a": b"a"})
    data = load(tmp_path, {}, images=True, image_dir=photos, download=True)
    assert not data.unanswered and "test2015/" in data.notes[0]


def test_an_empty_folder_gets_every_archive(tmp_path, publisher, monkeypatch):
    files = vqa_files(parts=PARTS)
    for kind in ("Questions", "Annotations"):
        for split in ("Train", "Val", "Test"):
            inside = {n: t for n, t in files.items() if kind.lower() in n and split.lower() in n}
            publisher.files[f"v2_{kind}_{split}_mscoco.zip"] = zipped(inside)
    monkeypatch.setattr(vqa, "SITE", publisher.url)
    data = load(tmp_path, {}, download=True)
    assert [len(split) for split in data.splits.values()] == [6, 2, 8, 8, 8]


def test_files_are_parsed_again_only_after_a_change(tmp_path, monkeypatch):
    first = load(tmp_path, vqa_files())
    with monkeypatch.context() as patch:
        patch.delattr(parser, "parse")
        assert load(tmp_path, {}) == first
    for cached in (tmp_path / "cache/parsed").iterdir():
        cached.write_text("[[1,")
    assert load(tmp_path, {}) == first
    changed = {ANNOTATIONS: vqa_files()[ANNOTATIONS].replace("red", "pink")}
    assert load(tmp_path, changed).test[0].target == "pink"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("]}]}", "", "is damaged"),
        ('"annotations"', '"rows"', 'no list of "annotations"'),
        ('"answer_type"', '"kind"', "lacks 'answer_type'"),
        ('"question_id"', '"id"', "entry 1 lacks 'question_id'"),
        ('"answer": "red"', '"answer": 3', "wrong kind"),
        (str(2**41), "5", f"question {2**41} has no annotation"),
        (str(2**41), str(2**41 + 1), "occurs 2 times"),
    ],
)
def test_bad_files_are_explained(tmp_path, old, new, message):
    files = vqa_files()
    with pytest.raises(UserError, match=message):
        load(tmp_path, files | {ANNOTATIONS: files[ANNOTATIONS].replace(old, new)})


def test_the_real_subset(tmp_path, real_data):
    data = load_dataset(make_config(tmp_path, "vqa_v2", dir=str(real_data / "vqa_v2_subset")))
    assert (len(data.train + data.val), len(data.test), len(data.unanswered["test2015"])) == (
        685,
        250,
        262,
    )
    assert all(Path(e.image).exists() for split in data.splits.values() for e in split)
    assert {e.type for e in data.test} == {"yes/no", "number", "other"}
