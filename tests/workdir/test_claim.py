import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from coatt_jax import locks
from coatt_jax.errors import UserError
from coatt_jax.storage import Folder
from coatt_jax.workdir.claim import NAME, claim
from tests import bucket  # noqa: F401


@pytest.fixture(params=["disk", "bucket", "ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def workdir(request, tmp_path, monkeypatch):
    """The last three are disks without `flock`."""
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.1)
    if number := getattr(errno, request.param, 0):

        def flock(*_):
            raise OSError(number, os.strerror(number))

        monkeypatch.setattr(fcntl, "flock", flock)
    return Folder(f"bucket://{tmp_path}" if request.param == "bucket" else tmp_path)


def test_a_live_workdir_is_refused_and_a_released_one_is_not(workdir):
    with claim(workdir) as check:
        with pytest.raises(UserError, match="Another run is using"), claim(workdir):
            pass
        check()
    with claim(workdir) as check:
        check()


def test_a_killed_runs_claim_lapses(workdir):
    workdir.write(NAME, b"left behind")
    with claim(workdir) as check:
        assert check() is None


def test_a_run_that_lost_its_lease_writes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 1.0)
    workdir = Folder(f"bucket://{tmp_path}")
    with claim(workdir) as check:
        workdir.write(NAME, b"a successor")
        with pytest.raises(UserError, match="Another run"):
            check()
    assert workdir.read(NAME) == b"a successor"


@pytest.mark.parametrize("workdir", ["disk", "ENOLCK"], indirect=True)
def test_processes_fill_a_folder_in_turn(workdir, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.5)
    events = []

    def fill(_):
        with locks.in_turn(workdir.local):
            events.append("in")
            time.sleep(0.05)
            events.append("out")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, range(2)))
    assert events == ["in", "out"] * 2
