import hashlib
import io
import logging
import random
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from coatt_jax.datasets.fetch.archives import unpack
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.errors import UserError
from tests.datasets.sources import write, zipped

PHOTO = random.Random(0).randbytes(300_000)
ARCHIVE = zipped({"photos/a.jpg": PHOTO, "photos/b.jpg": b"b", "unwanted.txt": b"x"})


@pytest.fixture
def source(publisher):
    publisher.files["photos.zip"] = ARCHIVE
    digest = hashlib.sha256(ARCHIVE).hexdigest()
    return Source(f"{publisher.url}/photos.zip", len(ARCHIVE), ("photos",), digest)


@pytest.fixture
def folder(tmp_path):
    return DataFolder(str(tmp_path / "data"), "set", str(tmp_path / "cache"), may_download=True)


def is_complete(folder):
    return [p.read_bytes() for p in sorted((folder / "photos").iterdir())] == [PHOTO, b"b"]


def test_it_says_the_size_downloads_once_and_keeps_only_what_is_wanted(
    publisher, source, folder, caplog
):
    caplog.set_level(logging.INFO)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(folder.obtain, [[source]] * 4))
    assert is_complete(folder) and publisher.requests == [("photos.zip", 0)]
    assert "about 0.3 MB" in caplog.text
    assert {path.name for path in folder.path.iterdir()} <= {"photos", ".lock"}


def test_a_broken_connection_resumes(publisher, source, folder):
    publisher.cut_after = 2**17
    folder.obtain([source])
    assert is_complete(folder)
    assert [start for _, start in publisher.requests] == [0, 2**17, 2**18]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("have", [ARCHIVE[:1000], ARCHIVE, ARCHIVE + b"!"], ids=len)
def test_an_earlier_run_is_taken_up(publisher, source, folder, have, ranges):
    publisher.ranges = ranges
    write(folder.path, {".photos.zip.partial": have})
    folder.obtain([source])
    assert is_complete(folder) and publisher.requests[0] == ("photos.zip", len(have))


def test_a_server_that_always_breaks_off_is_given_up(publisher, source, folder):
    publisher.ranges, publisher.cut_after = False, 2**17
    with pytest.raises(UserError, match="downloads resume"):
        folder.obtain([source])
    assert not folder.has("photos")


def test_a_wrong_checksum_is_refused_and_the_next_run_starts_afresh(publisher, source, folder):
    write(folder.path, {".photos.zip.partial": b"wrong"})
    with pytest.raises(UserError, match="checksum"):
        folder.obtain([source])
    folder.obtain([source])
    assert is_complete(folder)


@pytest.mark.parametrize("fault", ["off", "offline", "gone", "login page"])
def test_a_failure_says_which_files_to_put_where(publisher, source, folder, fault):
    folder.may_download = fault != "off"
    if fault == "offline":
        publisher.shutdown()
        publisher.server_close()
    elif fault == "gone":
        publisher.files.clear()
    elif fault == "login page":
        publisher.content_type = "text/html"
    with pytest.raises(UserError) as caught:
        folder.obtain([source])
    assert f"in {folder.path}:\n  {source.url}" in str(caught.value)
    write(folder.path, {"photos.zip": ARCHIVE})
    folder.obtain([source])
    assert is_complete(folder) and (folder.path / "photos.zip").exists()


def test_a_full_disk_is_found_before_any_request(publisher, source, folder):
    with pytest.raises(UserError, match="is free"):
        folder.obtain([source._replace(size=10**18)])
    assert not publisher.requests


def test_a_partly_filled_folder_is_left_alone_and_an_empty_one_is_filled(publisher, source, folder):
    write(folder.path, {"photos/mine.jpg": b"x"})
    folder.obtain([source])
    assert not publisher.requests
    (folder.path / "photos/mine.jpg").unlink()
    folder.obtain([source])
    assert is_complete(folder)


def test_an_interrupted_unpack_is_redone_without_downloading(
    publisher, source, folder, monkeypatch
):
    def interrupt(*_):
        assert not folder.has("photos")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfileobj", interrupt)
        folder.obtain([source])
    write(folder.path, {"..photos.zip.unpacking/photos/left_by_a_kill.jpg": b"x"})
    folder.obtain([source])
    assert is_complete(folder) and len(publisher.requests) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"photos/../../../out": b"x"}), "leads out"),
        (zipped({"other/a": b"x"}), "lacks photos"),
        (ARCHIVE[:1000], "damaged"),
        (ARCHIVE.replace(PHOTO[:8], b"damaged!"), "damaged"),
    ],
    ids=["escape", "other", "cut", "changed"],
)
def test_a_bad_archive_leaves_nothing(tmp_path, content, message):
    write(tmp_path, {"data/a.zip": content})
    with pytest.raises(UserError, match=message):
        unpack(tmp_path / "data/a.zip", ["photos"], tmp_path / "data")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "data"]


def test_a_tar_gives_its_files_and_no_links(tmp_path):
    photo, link = tarfile.TarInfo("./photos/a.png"), tarfile.TarInfo("photos/link")
    photo.size, link.type, link.linkname = 1, tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(photo, io.BytesIO(b"a"))
        tar.addfile(link)
    unpack(tmp_path / "a.tar", ["photos"], tmp_path)
    assert [path.read_bytes() for path in (tmp_path / "photos").iterdir()] == [b"a"]
