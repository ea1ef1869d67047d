"""A bucket's bad replies, as gcsfs raises them."""

import json
import time

import pytest
from gcsfs.retry import validate_response

from coatt_jax import buckets, locks
from coatt_jax.errors import Unavailable, UserError
from coatt_jax.main import main
from coatt_jax.storage import Folder
from coatt_jax.workdir.claim import NAME, claim
from coatt_jax.workdir.writer import Writer
from tests.bucket import BucketFileSystem

PASSING = [(429, "Slow down"), (502, ""), (503, "Backend error"), (401, "Invalid Credentials")]
LASTING = [(401, "Anonymous caller has no access"), (403, "No access"), (400, "An invalid name")]


@pytest.fixture
def folder(tmp_path):
    return Folder(f"bucket://{tmp_path}")


@pytest.fixture
def replies(monkeypatch):
    """The next requests get these statuses and messages."""
    waiting = []

    def failing(real):
        def request(*arguments, **options):
            if waiting:
                status, message = waiting.pop()
                validate_response(status, json.dumps({"error": {"message": message}}), "b/o")
            return real(*arguments, **options)

        return request

    for name in ("cat_file", "pipe_file", "find", "exists", "rm_file"):
        monkeypatch.setattr(BucketFileSystem, name, failing(getattr(BucketFileSystem, name)))
    monkeypatch.setattr(buckets, "PAUSES", (0, 0))
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.02)
    return waiting


@pytest.mark.parametrize("reply", PASSING)
def test_what_passes_is_tried_again(folder, replies, reply):
    for request, expected in [
        (lambda: folder.write("a", b"bc"), None),
        (lambda: folder.read("a"), b"bc"),
        (folder.sizes, {"a": 2}),
        (lambda: folder.exists("a"), True),
        (lambda: folder.remove("a"), None),
    ]:
        replies += [reply] * 2
        assert request() == expected and not replies


@pytest.mark.parametrize(
    ("reply", "code", "tries"), [*((r, 75, 3) for r in PASSING), *((r, 1, 1) for r in LASTING)]
)
def test_the_exit_code_tells_whether_to_retry(
    folder, replies, reply, code, tries, capsys, monkeypatch
):
    monkeypatch.setattr("coatt_jax.devices.process.cache_compilations", lambda _: None)
    replies += [reply] * 10
    assert main(["--config=quickstart", f"--workdir={folder}"]) == code
    error = capsys.readouterr().err
    assert len(replies) == 10 - tries and str(folder) in error and reply[1] in error
    assert len(error.splitlines()) == 2


def test_an_open_object_is_read_through_a_failure(folder, replies):
    folder.write("a", b"bcd")
    with folder.open("a") as file:
        errors, real = [TimeoutError()], file.raw._file.readinto

        def flaky(buffer):
            if errors:
                raise errors.pop()
            return real(buffer)

        file.raw._file.readinto = flaky
        assert file.read(1) + file.read() == b"bcd" and not errors


def test_a_missing_bucket_is_named(folder, replies):
    replies.append((404, "No such bucket"))
    with pytest.raises(UserError, match="bucket of .* does not exist"):
        folder.write("a", b"")


def test_the_heartbeat_outlives_an_outage(folder, replies, tmp_path):
    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with claim(folder):
        replies += [*LASTING, *PASSING, *PASSING]
        wait_until(lambda: not replies)
        before = (tmp_path / NAME).read_bytes()
        wait_until(lambda: (tmp_path / NAME).read_bytes() != before)


def test_an_outage_in_the_background_waits_for_a_common_stop(folder, replies):
    with Writer(folder, 1) as writer:
        replies += [PASSING[0]] * 3
        writer.log([])
        writer.wait()
        with pytest.raises(Unavailable):
            writer.finish()
