"""How often the history is written, and that no row is lost."""

import collections
import contextlib
import json
import struct
import threading
import time

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from coatt_jax.storage import Folder
from coatt_jax.workdir import writer as writer_module
from coatt_jax.workdir.history import CHARTED, METRICS, HistoryFiles
from coatt_jax.workdir.writer import Writer
from tests.bucket import BucketFileSystem

HISTORY = [{"step": step, "time": 1.0, **dict.fromkeys(CHARTED, 0.5)} for step in range(1, 51)]
STEPS = [row["step"] for row in HISTORY]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "OBJECT_WRITE_SECONDS", 0.1)
    return Folder(f"bucket://{tmp_path}")


@pytest.fixture
def write_times(monkeypatch):
    times, pipe_file = collections.defaultdict(list), BucketFileSystem.pipe_file

    def record_write(self, path, content):
        times[path].append(time.monotonic())
        pipe_file(self, path, content)

    monkeypatch.setattr(BucketFileSystem, "pipe_file", record_write)
    return times


def read_metric_steps(directory):
    return [json.loads(line)["step"] for line in (directory / METRICS).read_text().splitlines()]


def read_event_steps(directory):
    """A TFRecord has a 12-byte header, which starts with its length, and a 4-byte footer."""
    content, steps = b"".join(path.read_bytes() for path in sorted(directory.glob("events*"))), []
    while content:
        end = 12 + struct.unpack_from("<Q", content)[0]
        steps.append(Event.FromString(content[12:end]).step)
        content = content[end + 4 :]
    return steps


@pytest.mark.parametrize("ending", ["finish", "exception"])
def test_short_epochs_write_each_object_twice(bucket, tmp_path, write_times, ending):
    with contextlib.suppress(FloatingPointError), Writer(bucket, 100) as writer:
        for count in STEPS:
            writer.log(HISTORY[:count])
        if ending == "exception":
            raise FloatingPointError
        writer.finish()
        assert read_metric_steps(tmp_path) == STEPS
    assert read_metric_steps(tmp_path) == read_event_steps(tmp_path) == STEPS
    assert [len(times) for times in write_times.values()] == [2, 2]
    assert all(second - first >= 0.1 for first, second in write_times.values())


@pytest.mark.parametrize("protocol", ["", "bucket://"])
def test_rows_are_written_during_the_run(protocol, bucket, tmp_path, monkeypatch):
    if protocol:
        monkeypatch.setattr(writer_module, "BUCKET_FLUSH_SECONDS", 0.0)
    with Writer(Folder(f"{protocol}{tmp_path}"), 100) as writer:
        for count in (1, 2):
            writer.log(HISTORY[:count])
            writer.wait()
            assert read_metric_steps(tmp_path) == read_event_steps(tmp_path) == STEPS[:count]


def test_resuming_writes_the_checkpointed_rows_that_a_kill_left_unwritten(bucket, tmp_path):
    HistoryFiles(bucket).write(HISTORY[:10], new_rows=10)
    with Writer(bucket, 100) as writer:
        writer.log(HISTORY[:49], new_rows=0)
        writer.log(HISTORY)
    assert read_metric_steps(tmp_path) == read_event_steps(tmp_path) == STEPS


def test_no_save_is_affordable_while_one_is_running(bucket, monkeypatch):
    release = threading.Event()
    with Writer(bucket, 100) as writer:
        monkeypatch.setattr(writer.checkpoints, "save", lambda *_: release.wait(60))
        writer.log(HISTORY[:1])
        writer.save(1, np.zeros(1), HISTORY[:1])
        writer.log(HISTORY[:2])
        is_affordable = writer.can_afford_a_save()
        release.set()
        writer.wait()
        assert not is_affordable and writer.can_afford_a_save()
