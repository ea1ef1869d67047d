from pathlib import Path

import pytest

from coatt_jax.datasets import coco, coco_qa
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.sources import coco_qa_files, make_config, write, zipped


def load(tmp_path, files, images=False, **data):
    config = make_config(tmp_path, "coco_qa", dir=write(tmp_path / "data", files), **data)
    return load_dataset(config, images=images)


def test_rows_are_read_alike_however_the_files_were_saved(tmp_path):
    data = load(tmp_path, coco_qa_files())
    assert [e.type for e in data.test] == ["object", "number", "color", "location"]
    image = str(tmp_path / "data/val2014/COCO_val2014_000000000025.jpg")
    assert data.test[2][:4] == (2, image, "what color is it \\", ("red",))
    windows = {n: f"\ufeff{text}\n".replace("\n", "\r\n") for n, text in coco_qa_files().items()}
    assert load(tmp_path, windows) == data


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test/answers.txt": "cat\n"}, "answers.txt: 1 lines"),
        ({"test/types.txt": "0\n7\n2\nx\n"}, "(?s)line 2: '7'.*line 4: 'x'"),
        ({"test/answers.txt": b"caf\xe9\n" * 4}, "data.encoding"),
    ],
)
def test_bad_files_are_explained(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, coco_qa_files() | change)


def test_the_archive_in_a_read_only_folder_is_unpacked_to_the_cache(tmp_path):
    folder = Path(write(tmp_path / "data", {coco_qa.SOURCE.name: zipped(coco_qa_files())}))
    folder.chmod(0o555)
    assert len(load(tmp_path, {}).test) == 4
    assert [path.name for path in folder.iterdir()] == [coco_qa.SOURCE.name]
    folder.chmod(0o755)


def test_photos_may_lie_elsewhere_and_are_never_downloaded_there(tmp_path):
    photos = write(tmp_path / "coco", {"train2014/a.jpg": b"a"})
    with pytest.raises(UserError, match="has no val2014/"):
        load(tmp_path, coco_qa_files(), True, image_dir=photos, download=True)
    write(tmp_path / "coco", {"val2014/a.jpg": b"a"})
    assert load(tmp_path, {}, True, image_dir=photos).test[0].image.startswith(f"{photos}/val2014/")


def test_everything_is_fetched_but_photos_only_when_wanted(tmp_path, publisher, monkeypatch):
    publisher.files["qa.zip"] = zipped(coco_qa_files())
    monkeypatch.setattr(coco_qa, "SOURCE", Source(f"{publisher.url}/qa.zip", 1, ("train", "test")))
    for part in ("train2014", "val2014"):
        publisher.files[f"{part}.zip"] = zipped({f"{part}/COCO_{part}_000000000009.jpg": b"9"})
        monkeypatch.setitem(coco.SOURCES, part, Source(f"{publisher.url}/{part}.zip", 1, (part,)))
    config = make_config(tmp_path, "coco_qa", download=True)
    text_only = load_dataset(config, images=False)
    assert publisher.requests == [("qa.zip", 0)]
    assert load_dataset(config) == text_only
    assert Path(text_only.test[0].image).read_bytes() == b"9"


def test_the_real_subset_has_a_photo_for_every_question(tmp_path, real_data):
    data = load_dataset(make_config(tmp_path, "coco_qa", dir=str(real_data / "coco_qa_subset")))
    assert (len(data.train) + len(data.val), len(data.test)) == (4747, 3017)
    assert all(Path(e.image).exists() for split in data.splits.values() for e in split)
