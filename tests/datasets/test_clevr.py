import json
from pathlib import Path

import pytest

from coatt_jax.config import load_config
from coatt_jax.datasets import clevr
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.sources import make_config, write, zipped

TYPES = {
    "count": "count",
    "exist": "exist",
    "less_than": "compare_integer",
    "equal_integer": "compare_integer",
    "equal_color": "compare_attribute",
    "query_shape": "query_attribute",
}


def questions(split):
    entries = [
        {
            "image_index": i // 2,
            "image_filename": f"CLEVR_{split}_{i // 2:06d}.png",
            "question": f"Is {i} a cube?",
            "answer": "yes",
            "program": [{"function": f, "inputs": [], "value_inputs": []} for f in ("scene", last)],
        }
        for i, last in enumerate(TYPES)
    ]
    return json.dumps({"info": {"split": split}, "questions": entries})


VAL = "CLEVR_v1.0/questions/CLEVR_val_questions.json"
TEXT = {VAL.replace("val", split): questions(split) for split in ("train", "val")}
PHOTOS = {
    f"CLEVR_v1.0/images/{split}/CLEVR_{split}_{i:06d}.png": f"{split} {i}"
    for split in ("train", "val")
    for i in range(3)
}


@pytest.fixture(autouse=True)
def no_prepared_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "none"))


def assert_whole(data):
    assert [len(split) for split in data.splits.values()] == [4, 2, 6]
    assert [e.type for e in data.test] == list(TYPES.values())
    assert (data.test[3].id, *data.test[3][2:4]) == (3, "Is 3 a cube?", ("yes",))
    assert Path(data.test[3].image).read_text() == "val 1"


def test_the_config_fetches_the_questions_and_only_then_the_photos(
    tmp_path, publisher, monkeypatch
):
    for name, files in (("QUESTIONS", TEXT), ("WHOLE", TEXT | PHOTOS)):
        source = getattr(clevr, name)
        publisher.files[source.name] = zipped(files)
        moved = source._replace(url=f"{publisher.url}/{source.name}", size=1, sha256="")
        monkeypatch.setattr(clevr, name, moved)
    config = load_config("clevr", {"cache_dir": str(tmp_path)})
    text_only = load_dataset(config, images=False)
    assert publisher.requests == [("CLEVR_v1.0_no_images.zip", 0)]
    assert load_dataset(config) == text_only
    assert_whole(text_only)


@pytest.mark.parametrize(
    ("files", "inside"),
    [
        (TEXT | PHOTOS, ""),
        (TEXT | PHOTOS, "/CLEVR_v1.0"),
        ({"CLEVR_v1.0.zip": zipped(TEXT | PHOTOS)}, ""),
    ],
    ids=["unpacked", "its own folder", "packed"],
)
def test_a_copy_at_hand_is_used(tmp_path, files, inside):
    folder = write(tmp_path / "data", files) + inside
    assert_whole(load_dataset(make_config(tmp_path, "clevr", dir=folder)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[VAL][:-9], "val_questions.json is damaged"),
        ("[]", 'no list of "questions"'),
        (TEXT[VAL].replace('"Is 2 a cube?"', "null"), "entry 3$"),
    ],
)
def test_bad_files_are_explained(tmp_path, text, message):
    config = make_config(tmp_path, "clevr", dir=write(tmp_path / "data", TEXT | {VAL: text}))
    with pytest.raises(UserError, match=message):
        load_dataset(config, images=False)
