"""Tables and photos in a stand-in for a bucket, which keeps its objects in the test's folder."""

from pathlib import Path

import fsspec
import pandas as pd
import pytest

from coatt_jax.datasets.tables import buckets, files
from coatt_jax.datasets.tables.dataset import check_rows
from coatt_jax.errors import Unavailable, UserError
from coatt_jax.jobs.data import layout, load_dataset
from tests.bucket import BucketFileSystem
from tests.datasets.tables.samples import (
    CSV,
    RECORDS,
    ROWS,
    add_photos,
    cells,
    configured,
    many,
    picture,
    questions,
    save,
)


class Versioned(BucketFileSystem):
    """As in Cloud Storage, an object that is written again has a new generation."""

    protocol = "versioned"
    opened = []

    def info(self, path, **_):
        found = super().info(path)
        return found | {"generation": Path(found["name"]).stat().st_mtime_ns}

    def _open(self, path, mode="rb", **_):
        self.opened.append(Path(path).name)
        return super()._open(path, mode)


fsspec.register_implementation("versioned", Versioned, clobber=True)


def url(name):
    return f"versioned://{Path.cwd()}/{name}"


@pytest.fixture
def downloads():
    Versioned.opened.clear()
    return Versioned.opened


def contents(dataset):
    return {
        name: [(e.question, dataset.photos[e.image].content) for e in split]
        for name, split in dataset.splits.items()
    }


@pytest.mark.parametrize("remote", [["train"], ["image_dir"], ["train", "image_dir"]])
def test_a_bucket_gives_the_same_splits_as_a_disk(remote):
    local = {"train": save("q.csv", many()), "image_dir": "photos"}
    moved = local | {key: url(local[key]) for key in remote}
    assert contents(load_dataset(configured(**moved))) == contents(
        load_dataset(configured(**local))
    )


def test_only_the_photos_that_are_named_and_have_changed_are_copied(downloads):
    table = url(save("photos/q.csv", CSV))
    assert cells(questions(table, image_dir="")) == ROWS
    assert sorted(downloads) == [*(row[0] for row in ROWS), "q.csv"]
    downloads.clear()
    picture("another").save("photos/1.jpg", "PNG")
    Path(questions(table, image_dir="")[2].image).write_bytes(b"damaged")
    examples = questions(table, image_dir="")
    assert downloads == ["1.jpg", "2.jpg"]
    assert Path(examples[1].image).read_bytes() == Path("photos/1.jpg").read_bytes()


def test_a_photo_that_has_left_the_bucket_is_a_bad_row_despite_its_copy():
    table, photos = url(save("q.csv", CSV)), url("photos")
    questions(table, image_dir=photos)
    Path("photos/0.jpg").unlink()
    with pytest.raises(UserError) as refusal:
        questions(table, image_dir=photos)
    assert f"{table}, line 2: no photo '0.jpg' in {photos}\n" in str(refusal.value)
    assert cells(questions(table, image_dir=photos, skip_bad_rows=True)) == ROWS[1:]


@pytest.mark.parametrize("written", ["../pets/cat.png", "{}", "CAT"])
def test_a_row_may_name_a_photo_outside_the_folder_or_loosely(written):
    add_photos("pets/cat.png", "tables/cat.png")
    written = written.format(url("photos/pets/cat.png"))
    table = url(save("photos/tables/q.csv", f"image,question,answer\n{written},what?,a cat"))
    (example,) = questions(table, image_dir="")
    meant = Path("photos", "tables" if written == "CAT" else "pets", "cat.png")
    assert Path(example.image).read_bytes() == meant.read_bytes()


def test_a_folder_of_parquet_files_is_streamed_and_loses_those_that_are_deleted(monkeypatch):
    monkeypatch.setattr(buckets, "_WHOLE_BYTES", 100)
    Path("set").mkdir()
    for i, row in enumerate(RECORDS[:2]):
        embedded = row | {"image": Path("photos", row["image"]).read_bytes()}
        pd.DataFrame([embedded]).to_parquet(f"set/part-{i}.parquet")
    assert len(questions(url("set/"), image_dir="")) == 2
    Path("set/part-0.parquet").unlink()
    assert [e.question for e in questions(url("set"), image_dir="")] == [ROWS[1][1]]


def test_rows_can_be_checked_without_copying_a_photo(downloads):
    settings, tables = layout(configured(image_dir=url("photos"))), {"train": save("q.csv", CSV)}
    assert len(check_rows(tables, settings)) == len(ROWS)
    save("q.csv", f"{CSV}lost.jpg,what?,yes\n5.jpg,what?,\n")
    with pytest.raises(UserError, match="(?s)2 bad rows.*no photo 'lost.jpg'.*no answer"):
        check_rows(tables, settings)
    assert not downloads


def test_errors_name_the_bucket_and_a_table_past_the_limit_is_not_copied(monkeypatch, downloads):
    monkeypatch.setattr(files, "MAX_TABLE_BYTES", 10)
    for table, message in [
        (url(save("large.csv", CSV)), "{} holds 0 MB"),
        (url(save("empty.csv", " ")), "{} is empty"),
        (url("absent.csv"), "Cannot read {}: No such file"),
        ("https://127.0.0.1/q.csv", "{} is no file, and no path in a bucket"),
        ("nothing://b/q.csv", "{} is no file, and no path in a bucket"),
    ]:
        with pytest.raises(UserError) as refusal:
            questions(table)
        assert message.format(table) in str(refusal.value)
    assert downloads == ["empty.csv"]


@pytest.mark.parametrize("method", ["find", "cat_file"])
def test_a_bucket_that_stays_out_of_reach_is_a_reason_to_resume(monkeypatch, method):
    def fail(*_, **__):
        raise ConnectionError("reset")

    monkeypatch.setattr("coatt_jax.buckets.PAUSES", (0,))
    monkeypatch.setattr(Versioned, method, fail)
    with pytest.raises(Unavailable):
        questions(save("q.csv", CSV), image_dir=url("photos"), skip_bad_rows=True)
