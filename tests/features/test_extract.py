import errno
import logging
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import psutil
import pytest
from PIL import Image

from coatt_jax import hashes, storage
from coatt_jax.encoders import encoder as encoder_module
from coatt_jax.encoders.encoder import Encoder, resolve
from coatt_jax.errors import Stopped, UserError
from coatt_jax.features import extract as extraction
from coatt_jax.features import fill, reader, shards
from coatt_jax.features.extract import Team, extract, identify
from coatt_jax.photos import survey
from coatt_jax.photos.decoding import load_image
from tests.bucket import PYTHON_WITH_BUCKET, BucketFileSystem

SPEC = resolve("patches", image_size=64, grid=2, precision="float32")
ROW_BYTES = 2 * SPEC.shape[0] * SPEC.shape[1]


def save_photo(path, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return str(path)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    return [save_photo(tmp_path / f"photos/{i}.bmp", i) for i in range(10)]


@pytest.fixture(autouse=True)
def encoded(monkeypatch, tmp_path):
    """The size of each batch that is encoded, with 2 images to a batch and 3 to a shard."""
    sizes = []

    def counting(spec):
        real = Encoder(spec)

        def encode_batch(pixels, padded_count):
            sizes.append(len(pixels))
            return real.encode(pixels)

        return SimpleNamespace(batch_size=2, pixels=real.pixels, encode_batch=encode_batch)

    monkeypatch.setattr(extraction, "Encoder", counting)
    monkeypatch.setattr(shards, "SHARD_BYTES", 3 * ROW_BYTES)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "local"))
    return sizes


@pytest.fixture
def disk(tmp_path):
    return str(tmp_path / "cache")


@pytest.fixture
def bucket(disk):
    return f"bucket://{disk}"


@pytest.fixture(params=["disk", "bucket"])
def cache(request):
    return request.getfixturevalue(request.param)


def stored(cache, suffix):
    """The store's files of one kind, the largest first."""
    found = Path(cache.removeprefix("bucket://")).rglob(f"*{suffix}")
    return sorted(found, key=lambda path: -path.stat().st_size)


def flip_a_bit(path):
    damaged = bytearray(path.read_bytes())
    damaged[5] ^= 1
    path.write_bytes(damaged)


def assert_right(found, paths):
    encoder = Encoder(SPEC)
    expected = [encoder.encode([encoder.pixels(load_image(path))])[0] for path in paths]
    assert found.read(np.arange(len(paths))).tobytes() == np.stack(expected).tobytes()


def test_each_distinct_photo_is_hashed_and_encoded_once(
    photos, cache, encoded, tmp_path, monkeypatch, caplog
):
    paths = [*photos, photos[0], str(shutil.copy(photos[1], tmp_path / "copy.bmp"))]
    first = extract(paths, SPEC, cache)
    assert_right(first, paths)
    assert (len(first), first.shape, first.nbytes) == (12, (12, *SPEC.shape), 12 * ROW_BYTES)
    assert first.keys[10:] == first.keys[:2]
    assert sum(encoded) == 10

    monkeypatch.setattr(extraction, "Encoder", None)
    monkeypatch.setattr(survey, "check_image", None)
    monkeypatch.setattr(survey, "compute_stream_digest", None)
    with caplog.at_level(logging.INFO):
        assert_right(extract(paths[::-1], SPEC, cache), paths[::-1])
    assert "Extracting" not in caplog.text


def test_a_replaced_photo_or_another_encoder_is_not_served_stale(photos, disk, encoded):
    extract(photos, SPEC, disk)
    before = Path(photos[0]).stat()
    save_photo(photos[0], 99)
    os.utime(photos[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_right(extract(photos, SPEC, disk), photos)
    assert sum(encoded) == 11
    extract(photos, resolve("patches", image_size=64, grid=4, precision="float32"), disk)
    assert sum(encoded) == 21


def record_calls(monkeypatch, module, name):
    """The first argument of each later call to `module.name`."""
    function, arguments = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda first: arguments.append(first) or function(first))
    return arguments


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_new_photo_is_hashed_once_and_decoded_once(suffix, disk, tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "TIMESTAMP_RESOLUTION_NS", 0)
    monkeypatch.chdir(tmp_path)
    paths = [save_photo(f"{i}.{suffix}", i) for i in range(5)]
    hashed = record_calls(monkeypatch, survey, "compute_stream_digest")
    checked = record_calls(monkeypatch, survey, "check_image")
    decoded = record_calls(monkeypatch, fill, "load_image")
    features = extract(paths, SPEC, disk)
    assert sorted(Path(file.name).name for file in hashed) == sorted(decoded) == paths
    assert not checked
    assert features.keys == [hashes.file_digest(path) for path in paths]
    assert_right(features, paths)


@pytest.mark.parametrize("stamp_changes", [True, False])
def test_a_photo_that_changes_during_the_run_is_not_stored(
    photos, disk, monkeypatch, stamp_changes
):
    monkeypatch.setattr(hashes, "TIMESTAMP_RESOLUTION_NS", 0 if stamp_changes else 10**12)
    if not stamp_changes:  # Both writes fall within one tick of the file system's clock.
        stamps, get_stamp = {}, hashes._stamp
        monkeypatch.setattr(hashes, "_stamp", lambda path: stamps.setdefault(path, get_stamp(path)))
    keys = identify(photos, disk, {})
    for index, path in enumerate(photos):
        save_photo(path, 99 + index)
        os.utime(path, (0, 0))
    with pytest.raises(UserError, match="(?s)10 of the photos.*changed during the run"):
        extract(photos, SPEC, disk, keys=keys)
    assert not stored(disk, ".bin")
    assert_right(extract(photos, SPEC, disk), photos)


def test_a_photo_that_changes_as_it_is_decoded_is_not_stored(photos, disk, monkeypatch):
    monkeypatch.setattr(fill, "load_image", lambda path: load_image(save_photo(path, 99)))
    with pytest.raises(UserError, match="changed during the run"):
        extract(photos, SPEC, disk)
    assert not stored(disk, ".bin")


def test_photos_that_only_decoding_rejects_are_logged_and_lose_no_work(
    disk, encoded, tmp_path, caplog
):
    paths = [save_photo(tmp_path / f"{i}.jpg", i) for i in range(7)]
    for path in map(Path, paths[:2]):  # The scan refers to an undefined Huffman table.
        path.write_bytes(
            path.read_bytes().replace(b"\x00\x0c\x03\x01\x00", b"\x00\x0c\x03\x01\x33")
        )
    with pytest.raises(UserError, match=r"(?s)2 of the photos.*0\.jpg.*1\.jpg"):
        extract(paths, SPEC, disk)
    assert "0.jpg is damaged" in caplog.text and "1.jpg is damaged" in caplog.text
    assert sorted(encoded) == [1, 2, 2]
    save_photo(paths[0], 0)
    assert_right(extract([paths[0], *paths[2:]], SPEC, disk), [paths[0], *paths[2:]])
    assert sum(encoded) == 6


def test_an_accelerator_compiles_one_shape_and_stores_the_same_rows(photos, disk, monkeypatch):
    traced_shapes, compute_features = [], encoder_module.features

    def record_trace(spec, modules, params, pixels):
        traced_shapes.append(pixels[0].shape)
        return compute_features(spec, modules, params, pixels)

    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "tpu")
        patch.setattr(jax, "local_devices", lambda: jax.devices()[:1])
        patch.setattr(encoder_module, "free_bytes", lambda mesh: 40 << 20)
        patch.setattr(encoder_module, "features", record_trace)
        patch.setattr(extraction, "Encoder", Encoder)
        patch.setattr(shards, "LARGE_BATCH_BYTES", 4 * ROW_BYTES)
        features = extract(photos[:9], SPEC, disk)
    assert traced_shapes == [(4, 64, 64, 3)]
    assert [path.stat().st_size // ROW_BYTES for path in stored(disk, ".bin")] == [3, 3, 1, 1, 1]
    assert_right(features, photos[:9])


@pytest.mark.parametrize("bytes_per_thread", [1, 1 << 30])
def test_rows_are_read_in_any_order(photos, cache, monkeypatch, bytes_per_thread):
    monkeypatch.setattr(reader, "_BYTES_PER_THREAD", bytes_per_thread)
    found = extract(photos, SPEC, cache)
    open_files = psutil.Process().num_fds()
    rows = np.array([[9, -1, 0], [4, 4, -1]])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(found.read, [rows] * 8))
    everything = found.read(np.arange(10))
    expected = np.concatenate([everything, np.zeros_like(everything[:1])])[rows]
    assert {result.tobytes() for result in results} == {expected.tobytes()}
    assert all(result.ctypes.data % 64 == 0 for result in results)
    assert found.read(np.arange(0)).shape == (0, *SPEC.shape)
    assert psutil.Process().num_fds() <= open_files
    with pytest.raises(IndexError):
        found.read(np.array([-2]))


def test_bad_photos_are_reported_together_before_any_work(photos, disk, encoded):
    Path(photos[1]).unlink()
    Path(photos[4]).write_text("not a photo")
    Path(photos[7]).write_text("not a photo")
    for _ in range(2):  # A bad photo's key is not remembered, so it is checked again.
        with pytest.raises(UserError, match=r"(?s)3 of the photos.*1\.bmp.*4\.bmp.*7\.bmp"):
            extract(photos, SPEC, disk)
    assert not encoded


def test_too_little_disk_is_refused_first(photos, cache, encoded, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=9 * ROW_BYTES))
    with pytest.raises(UserError, match="Free some space"):
        extract(photos, SPEC, cache)
    assert not encoded


def test_a_disk_that_fills_up_keeps_what_was_stored(photos, disk, encoded, monkeypatch):
    write = storage.Folder.write

    def until_full(folder, name, data):
        if len(stored(disk, ".bin")) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(storage.Folder, "write", until_full)
        patch.setattr(shards, "WRITER_THREADS", 1)
        with pytest.raises(UserError, match="No space left"):
            extract(photos, SPEC, disk)
    encoded.clear()
    assert_right(extract(photos, SPEC, disk), photos)
    assert sum(encoded) == 7


@pytest.mark.parametrize("suffix", [".bin", ".keys"])
@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: os.truncate(path, 33)])
def test_only_a_damaged_shard_is_extracted_again(photos, cache, encoded, suffix, damage, tmp_path):
    extract(photos, SPEC, cache)
    shutil.rmtree(tmp_path / "local", ignore_errors=True)
    damage(stored(cache, suffix)[0])
    if storage.is_remote(cache) and (suffix, damage) == (".bin", flip_a_bit):
        with pytest.raises(UserError, match="damaged"):
            extract(photos, SPEC, cache).read(np.arange(10))
    assert_right(extract(photos, SPEC, cache), photos)
    assert sum(encoded) == 13


def test_damage_during_a_run_is_never_read(photos, disk):
    found = extract(photos, SPEC, disk)
    flip_a_bit(stored(disk, ".bin")[0])
    with pytest.raises(UserError, match="damaged"):
        found.read(np.arange(10))


def test_damaged_memos_cost_no_extraction(photos, disk, encoded):
    extract(photos, SPEC, disk)
    for memo in stored(disk, ".zlib"):
        flip_a_bit(memo)
    assert_right(extract(photos, SPEC, disk), photos)
    assert sum(encoded) == 10


def test_a_bucket_is_staged_as_it_is_read_and_outlives_the_disk(photos, bucket, encoded, tmp_path):
    local = str(tmp_path / "local")
    extract(photos, SPEC, bucket)
    shutil.rmtree(local)
    found = extract(photos, SPEC, bucket)
    found.read(np.array([0, 1]))
    (staged,) = stored(local, ".bin")
    flip_a_bit(staged)
    assert_right(found, photos)
    assert sum(encoded) == 10


def test_fresh_features_are_not_downloaded_again(photos, bucket, monkeypatch):
    found = extract(photos, SPEC, bucket)
    monkeypatch.setattr(BucketFileSystem, "cat_file", None)
    assert_right(found, photos)


def test_a_run_of_rows_in_stored_order_lies_in_few_shards(photos, bucket, tmp_path):
    extract(photos[:9], SPEC, bucket)
    shutil.rmtree(tmp_path / "local")
    found = extract(photos[:9:3] + photos[1:9:3] + photos[2:9:3], SPEC, bucket)
    found.stage(found.in_stored_order(np.arange(9))[:3])
    assert len(stored(str(tmp_path / "local"), ".bin")) == 1


def test_leftovers_are_removed_only_when_old(photos, disk):
    extract(photos, SPEC, disk)
    folder = stored(disk, ".bin")[0].parent
    old = [folder / "1000-a-b-c.bin", folder / ".old.partial"]
    young = [folder / "99999999999-a-b-c.bin", folder / ".young.partial"]
    for path in old + young:
        path.touch()
    os.utime(old[1], (0, 0))
    extract(photos, SPEC, disk)
    assert [path.exists() for path in old + young] == [False, False, True, True]


@pytest.mark.parametrize("threads", [1, 3])
def test_stopping_keeps_all_that_was_encoded(photos, cache, encoded, monkeypatch, threads):
    monkeypatch.setattr(fill, "ENCODE_THREADS", threads)
    with pytest.raises(Stopped):
        extract(photos, SPEC, cache, stopping=lambda: sum(encoded) >= 4)
    # Each other thread finishes the batch that it has begun.
    assert 4 <= sum(encoded) <= 4 + 2 * (threads - 1)
    assert_right(extract(photos, SPEC, cache), photos)
    assert sum(encoded) == 10


def test_slow_work_makes_small_shards(photos, disk, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SECONDS", -1)
    extract(photos, SPEC, disk)
    assert [path.stat().st_size for path in stored(disk, ".bin")] == [2 * ROW_BYTES] * 5


def on_two_hosts(photos, caches, stops=(bool, bool)):
    barrier, outcomes = threading.Barrier(2, timeout=60), [None, None]

    def run(host):
        def from_each(work):
            with ThreadPoolExecutor(1) as pool:
                outcomes[host] = pool.submit(work)
            barrier.wait()
            both = list(outcomes)
            barrier.wait()
            return [each.result() for each in both]

        options = {"team": Team(host, 2, from_each), "stopping": stops[host]}
        return extract(photos, SPEC, caches[host], **options)

    with ThreadPoolExecutor(2) as pool:
        return [pool.submit(run, host) for host in range(2)]


def test_hosts_split_the_work_and_stop_together(photos, cache, encoded, monkeypatch):
    checked = record_calls(monkeypatch, survey, "check_image")
    hashed = record_calls(monkeypatch, survey, "compute_stream_digest")
    # The hosts share a disk here, where one's save of the key cache could replace the other's.
    monkeypatch.setattr(
        hashes.ContentHashes, "revalidate", lambda _, path: hashes.file_digest(path)
    )
    for host in on_two_hosts(photos, [cache] * 2, stops=(bool, lambda: bool(encoded))):
        assert isinstance(host.exception(), Stopped)
    assert sorted(file.name for file in hashed) == sorted(checked) == photos and sum(encoded) >= 5
    for host in on_two_hosts(photos, [cache] * 2) + on_two_hosts(photos, [cache] * 2):
        assert_right(host.result(), photos)
    assert sum(encoded) == 10


def test_hosts_need_a_shared_cache(photos, disk):
    for host in on_two_hosts(photos, [f"{disk}/0", f"{disk}/1"]):
        assert "cache_dir must be shared" in str(host.exception())


def test_two_runs_fill_one_store_at_once(photos, cache):
    lists = [photos, photos[:2:-1]]
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(extract, paths, SPEC, cache) for paths in lists]
    for run, paths in zip(runs, lists, strict=True):
        assert_right(run.result(), paths)


KILLED_BEFORE_THE_SECOND_INDEX = """
import os, sys
from coatt_jax import storage
from coatt_jax.encoders import encoder
from coatt_jax.features import extract, shards

shards.SHARD_BYTES, shards.WRITER_THREADS = int(sys.argv[1]), 1
write, indexes = storage.Folder.write, []
def write_or_die(folder, name, content):
    if name.endswith(".keys"):
        indexes.append(name)
    os.kill(os.getpid(), 9) if len(indexes) == 2 else write(folder, name, content)
storage.Folder.write = write_or_die
spec = encoder.resolve("patches", image_size=64, grid=2, precision="float32")
extract.extract(sys.argv[3:], spec, sys.argv[2])
"""


def test_a_killed_process_loses_only_its_unfinished_shard(photos, bucket, encoded, tmp_path):
    (tmp_path / "killed.py").write_text(KILLED_BEFORE_THE_SECOND_INDEX)
    command = [*PYTHON_WITH_BUCKET, "killed", str(3 * ROW_BYTES), bucket, *photos]
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert subprocess.run(command, env=os.environ | {"PYTHONPATH": path}).returncode == -9
    assert_right(extract(photos, SPEC, bucket), photos)
    assert sum(encoded) == 7
