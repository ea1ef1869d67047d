"""The awkward inputs beside the real data, each with its known right value."""

import json

import numpy as np
import pytest

from coatt_jax.config import load_config
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.prepare import training_corpus
from coatt_jax.jobs.score import score
from coatt_jax.photos.decoding import load_image

AS_CLEAN = (
    "clean parquet hf-image-dict labelstudio-json wrapped-json pandas-to-json base64-tsv "
    "windows-other-folder"
)


@pytest.fixture
def inputs(real_data):
    if not (folder := real_data.parent / "inputs").is_dir():
        pytest.skip("There is no inputs/ folder beside COATT_TEST_DATA")
    return folder


@pytest.fixture
def config(inputs, tmp_path):
    def config(case, **more):
        (table,), own = (inputs / case).glob("questions.*"), inputs / case / "photos"
        photos = own if own.is_dir() else inputs / "photos"
        settings = {"data.train": table, "data.image_dir": photos, "cache_dir": tmp_path}
        return load_config("custom:parallel", settings | more)

    return config


@pytest.mark.parametrize(
    ("case", "sizes", "words", "answers"),
    [(case, [10, 1, 1], 7, 4) for case in AS_CLEAN.split()]
    + [("csv-question-lists", [20, 2, 2], None, 8), ("copies-leak", [50, 5, 5], None, 4)],
)
def test_tables(config, case, sizes, words, answers):
    corpus = training_corpus(config(case), dataset := load_dataset(config(case)))
    assert [len(split) for split in dataset.splits.values()] == sizes
    assert len({photo.picture for photo in dataset.photos.values()}) == 12
    assert len(corpus.answers) == answers and words in (None, len(corpus.words) - 2)


def test_llava(config):
    corpus = training_corpus(config("llava"), dataset := load_dataset(config("llava")))
    assert sum(map(len, dataset.splits.values())) == 16 and "image" not in corpus.words
    assert (len(corpus.words) - 2, len(corpus.answers)) == (11, 4)


@pytest.mark.parametrize(
    ("case", "file", "accuracy"),
    [
        ("yes-period", "predictions.json", 100),
        ("train-2-test-2.0", "predictions.json", 100),
        ("score-csv-no-header", "predictions.csv", 75),
        ("score-csv-no-header", "from-predict.csv", 75),
        ("score-needs-photos", "predictions.json", 75),
        ("accepted-spellings", "predictions.json", 100),
        ("ascii-locale", "predictions.json", 100),
    ],
)
def test_scores(config, inputs, case, file, accuracy):
    said = {"data.answer_lists": "any"} if case == "accepted-spellings" else {}
    scores = score(config(case, **said), inputs / case / file)
    assert (scores["questions"], scores["accuracy"]) == (4, accuracy), json.dumps(scores)


@pytest.mark.parametrize(("case", "more"), [("", {}), ("/mirrored", {"data.image_dir": ""})])
def test_a_mask_does_not_stand_in(config, case, more):
    with pytest.raises(UserError, match="1 bad row:\n.*line 4: no photo '(images/)?07.png'"):
        load_dataset(config(f"missing-photo-takes-mask{case}", **more))


@pytest.mark.parametrize(
    "case", ["tiff16-white-is-zero", "rgb12-in-16", "exif-wrong-type", "dicom"]
)
def test_pictures(inputs, case):
    for path in (inputs / case).iterdir():
        np.testing.assert_array_equal(load_image(path), load_image(inputs / case / "expected.png"))


@pytest.mark.parametrize(
    ("file", "corner", "centre"),
    [
        ("grey16-scale-jumps/a.png", 62, 187),
        ("grey16-scale-jumps/b.png", 62, 187),
        ("heic/photo.heic", 255, (220, 30, 30)),
        ("big-png-metadata/photo.png", 255, (220, 30, 30)),
    ],
)
def test_levels(inputs, file, corner, centre):
    pixels = np.asarray(load_image(inputs / file), int)
    assert max(np.abs(pixels[0, 0] - corner).max(), np.abs(pixels[16, 16] - centre).max()) <= 1
