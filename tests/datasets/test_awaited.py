"""A machine that replaces a preempted one has the bucket, and nothing on its disk."""

import hashlib
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coatt_jax.datasets import coco, coco_qa
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.encoders.encoder import resolve
from coatt_jax.errors import Stopped
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.prepare import stored_features, training_corpus
from tests import bucket  # noqa: F401
from tests.datasets.sources import coco_qa_files, make_config, zipped

SPEC = resolve("patches", image_size=64, grid=2, precision="float32")
PARTS = ["train2014.zip", "val2014.zip"]


def jpeg(red, green):
    Image.new("RGB", (8, 8), (red, green, 0)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.fixture
def new_machine(tmp_path, publisher, monkeypatch):
    """Gives the corpus, its features' bytes, and the archives of photos that were downloaded."""

    def serve(source, files):
        publisher.files[source.name] = zipped(files)
        return source._replace(url=f"{publisher.url}/{source.name}", size=1, sha256="")

    monkeypatch.setattr(coco_qa, "SOURCE", serve(coco_qa.SOURCE, coco_qa_files()))
    for green, part in ((0, "train2014"), (200, "val2014")):
        files = {f"{part}/COCO_{part}_{i:012d}.jpg": jpeg(8 * i, green) for i in (9, 25, 30)}
        monkeypatch.setitem(coco.SOURCES, part, serve(coco.SOURCES[part], files))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "disk"))
    config = make_config(tmp_path, "coco_qa", download=True)
    config.cache_dir = f"bucket://{tmp_path}/bucket"

    def run(spec=SPEC, stop=None):
        shutil.rmtree(tmp_path / "disk", ignore_errors=True)
        publisher.requests.clear()
        corpus = training_corpus(config, load_dataset(config))
        features = stored_features(corpus, spec, config.cache_dir, stop or StopRequest())
        fetched = [name for name, _ in publisher.requests if name in PARTS]
        return corpus, (features.keys, features.read(np.arange(6)).tobytes()), fetched

    return run


def test_photos_are_downloaded_only_to_be_extracted(new_machine):
    _, first, fetched = new_machine()
    assert fetched == PARTS and len(set(first[0])) == 6
    assert new_machine()[1:] == (first, [])
    assert new_machine(resolve("patches", image_size=64, grid=1, precision="float32"))[2] == PARTS


def test_only_an_archive_with_photos_left_is_downloaded(new_machine, tmp_path, monkeypatch):
    monkeypatch.setattr("coatt_jax.features.shards.SHARD_BYTES", 1)
    first = new_machine()[1]
    next(p for p in tmp_path.glob("bucket/**/*.keys") if p.read_text() == first[0][-1]).unlink()
    assert new_machine()[1:] == (first, ["val2014.zip"])


def test_a_republished_archive_is_downloaded(new_machine, monkeypatch, publisher):
    new_machine()
    checksum = hashlib.sha256(publisher.files["val2014.zip"]).hexdigest()
    monkeypatch.setitem(coco.SOURCES, "val2014", coco.SOURCES["val2014"]._replace(sha256=checksum))
    assert new_machine()[2] == ["val2014.zip"]


def test_a_reports_photo_is_read_out_of_the_publishers_archive(new_machine, publisher):
    dataset = new_machine()[0].dataset
    assert dataset.photo(dataset.test[2]) == dataset.test[2].image
    dataset = new_machine()[0].dataset
    assert dataset.photo(dataset.test[2]) == jpeg(200, 200)
    assert not Path(dataset.test[2].image).parent.exists()
    publisher.files.pop("train2014.zip")
    assert dataset.photo(dataset.train[0]) == dataset.train[0].image


def test_a_stop_does_not_wait_for_the_download(new_machine, publisher):
    stop = StopRequest()
    with stop.deferred(), pytest.raises(Stopped):
        stop.ask()
        new_machine(stop=stop)
    assert len(publisher.requests) == 1
