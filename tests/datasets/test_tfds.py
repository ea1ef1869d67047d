import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.sources import make_config

F = tfds.features


@pytest.fixture(autouse=True)
def no_bucket(monkeypatch):
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)


def png(shade):
    buffer = io.BytesIO()
    Image.new("RGB", (4, 4), (shade, 0, 0)).save(buffer, "PNG")
    return buffer.getvalue()


def prepare(tmp_path, features, splits, version="1.0.0"):
    """Has TFDS write the set, and gives a config for it. An image is given as its shade."""

    class Tiny(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version(version)

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=F.FeaturesDict({"image": F.Image(), **features})
            )

        def _split_generators(self, _):
            return {name: self._generate_examples(rows) for name, rows in splits.items()}

        def _generate_examples(self, rows):
            for key, row in enumerate(rows):
                yield key, {**row, "image": io.BytesIO(png(row["image"]))}

    Tiny(data_dir=tmp_path / "tfds", file_format="array_record").download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return make_config(tmp_path, "tfds", tfds_name="tiny", dir=str(tmp_path / "tfds"))


@pytest.fixture
def clevr(tmp_path):
    def scenes(shades, answered=True):
        return [
            {
                "image": shade,
                "objects": [{"3d_coords": np.zeros(3, np.float32)}],
                "question_answer": [
                    {"question": f"{word}?", "answer": f"{word} {shade}" if answered else ""}
                    for word in ("size", "色")
                ],
            }
            for shade in shades
        ]

    features = {
        "objects": F.Sequence({"3d_coords": F.Tensor(shape=(3,), dtype=np.float32)}),
        "question_answer": F.Sequence({"question": F.Text(), "answer": F.Text()}),
    }
    splits = {
        "train": scenes(range(70)),
        "validation": scenes([80, 81]),
        "test": scenes([90], False),
    }
    return prepare(tmp_path, features, splits)


def test_clevr_layout_pairs_each_question_with_its_answer_and_image(clevr):
    data = load_dataset(clevr)
    assert [len(split) for split in data.splits.values()] == [126, 14, 4]
    assert (data.scoring, [e.id for e in data.test]) == ("exact", [0, 1, 2, 3])
    assert "'validation'" in data.notes[0]
    for example in data.train + data.test:
        word, shade = example.answers[0].split()
        assert example.question == f"{word}?"
        assert Path(example.image).read_bytes() == png(int(shade))


def test_images_are_written_only_when_wanted_and_only_once(clevr):
    data = load_dataset(clevr, images=False)
    first, second = Path(data.test[0].image), Path(data.test[2].image)
    assert not first.exists()
    assert load_dataset(clevr) == data
    written = first.stat().st_mtime_ns
    second.unlink()
    assert load_dataset(clevr) == data
    assert second.exists() and first.stat().st_mtime_ns == written


def test_reading_imports_neither_tensorflow_nor_jax(clevr, tmp_path):
    script = (
        "import sys, pathlib; from coatt_jax.jobs.data import load_dataset;"
        "from tests.datasets.sources import make_config;"
        "c = make_config(pathlib.Path(sys.argv[1]), 'tfds', dir=sys.argv[2]);"
        "print(len(load_dataset(c).test), {'tensorflow', 'jax'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path, f"{clevr.data.dir}/tiny/1.0.0"]
    root = Path(__file__).parents[2]
    assert subprocess.check_output(command, cwd=root, text=True).strip() == "4 set()"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": "test"}, "record 0: no answer"),
        ({"val": "dev"}, "no split 'dev'.*validation"),
        ({"test": "train"}, "different splits"),
        ({"answer_column": "reply"}, "answer_column.*question_answer/answer"),
        ({"tfds_name": "tiny:2.0.0"}, 'builder."tiny:2.0.0", .*"array_record"'),
    ],
)
def test_wrong_names_are_explained(clevr, change, message):
    clevr.data.update(change)
    with pytest.raises(UserError, match=message):
        load_dataset(clevr)


def test_the_clevr_config_reads_a_prepared_copy(clevr):
    data = load_dataset(clevr)
    Path(clevr.data.dir, "tiny").rename(Path(clevr.data.dir, "clevr"))
    clevr.data.update(name="clevr", tfds_name="")
    assert load_dataset(clevr) == data


def test_splits_may_be_named_and_sliced(clevr):
    clevr.data.update(train="train[:10]", val="train[10:13]", test="validation")
    assert [len(split) for split in load_dataset(clevr).splits.values()] == [20, 6, 4]


def test_a_damaged_file_is_named(clevr):
    next(Path(clevr.data.dir).glob("*/*/*train.array_record*")).write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        load_dataset(clevr)


def test_labels_become_names_and_a_repeated_image_stays_in_one_split(tmp_path):
    features = {
        "query": F.Text(),
        "label": F.ClassLabel(names=["no", "yes"]),
        "kind": F.ClassLabel(names=["parity"]),
    }
    rows = [{"image": i // 2, "query": f"{i % 2}", "label": i % 2, "kind": 0} for i in range(20)]
    config = prepare(tmp_path, features, {"train": rows})
    config.data.update(question_column="query", type_column="kind")
    splits = load_dataset(config).splits.values()
    assert [len({e.image for e in split}) for split in splits] == [8, 1, 1]
    assert {(e.question, *e.answers, e.type) for split in splits for e in split} == {
        ("0", "no", "parity"),
        ("1", "yes", "parity"),
    }


@pytest.mark.parametrize("nested", [False, True])
def test_a_sequence_of_answers_is_votes(tmp_path, monkeypatch, nested):
    # TFDS asks TensorFlow for a type's name when it writes nested sequences.
    monkeypatch.setattr(F.TensorInfo, "dtype", property(lambda info: info.np_dtype))
    features = {"question": F.Text(), "answers": F.Sequence(F.Text())}
    pairs = [{"question": "a", "answers": ["x", "y"]}, {"question": "b", "answers": ["z"]}]
    if nested:
        features, rows = {"qa": F.Sequence(features)}, [{"image": i, "qa": pairs} for i in range(4)]
    else:
        rows = [{"image": i, **pair} for i in range(4) for pair in pairs]
    data = load_dataset(prepare(tmp_path, features, {"train": rows}))
    assert data.scoring == "votes"
    assert {(e.question, e.answers) for e in data.train} == {("a", ("x", "y")), ("b", ("z",))}


def test_the_newest_version_is_read_and_bad_rows_are_counted(tmp_path):
    features = {"question": F.Text(), "answer": np.int64}
    for version, answer in (("1.9.0", 9), ("1.10.0", 10)):
        rows = [{"image": i, "question": "?" * i, "answer": answer} for i in range(5)]
        config = prepare(tmp_path, features, {"train": rows}, version)
    config.data.skip_bad_rows = True
    data = load_dataset(config)
    assert data.train[0].answers == ("10",)
    assert "Skipped 1 " in data.notes[0]
    shutil.move(config.data.dir, tmp_path / "moved")
    config.data.dir = str(tmp_path / "moved")
    assert load_dataset(config) == data
