import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from coatt_jax.errors import UserError
from coatt_jax.storage import Folder
from coatt_jax.workdir.checkpoints import Checkpoints
from tests import bucket  # noqa: F401


@pytest.fixture(params=["", "bucket://"], ids=["disk", "bucket"])
def workdir(request, tmp_path):
    return Folder(f"{request.param}{tmp_path}")


def arrays(step):
    return {"latest": (np.array(step), {"w": np.full((50, 50), step, np.float32)})}


def saved(workdir, *steps):
    checkpoints = Checkpoints(workdir)
    for step in steps:
        checkpoints.save(step, arrays(step), [{"step": step}])
    return checkpoints


def restored_step(workdir):
    tree, history = Checkpoints(workdir).restore(arrays(0))
    assert (tree["latest"][1]["w"] == tree["latest"][0]).all()
    assert history == [{"step": tree["latest"][0]}]
    return tree["latest"][0]


def largest_file(tmp_path, step):
    files = [p for p in (tmp_path / f"checkpoints/{step}").rglob("*") if p.is_file()]
    return max(files, key=lambda path: path.stat().st_size)


def test_the_newest_two_are_kept(workdir):
    assert Checkpoints(workdir).restore(arrays(0)) is None
    assert saved(workdir, 1, 2, 10).steps() == [2, 10]
    assert restored_step(workdir) == 10


@pytest.mark.parametrize("harm", ["truncate", "flip", "delete", "cut manifest", "no manifest"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(workdir, tmp_path, harm):
    saved(workdir, 1, 2)
    file = (
        tmp_path / "checkpoints/2/manifest.json"
        if "manifest" in harm
        else largest_file(tmp_path, 2)
    )
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]) if harm == "flip" else content[:40])
    if harm in ("delete", "no manifest"):
        file.unlink()
    assert restored_step(workdir) == 1


def test_training_does_not_silently_start_over(workdir, tmp_path):
    saved(workdir, 1)
    largest_file(tmp_path, 1).write_bytes(b"")
    with pytest.raises(UserError, match="Every checkpoint .* is damaged"):
        Checkpoints(workdir).restore(arrays(0))


def test_a_full_disk_loses_no_earlier_checkpoint(workdir, monkeypatch):
    checkpoints = saved(workdir, 1, 2)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Folder, "write", full)
    with pytest.raises(UserError, match="No space left"):
        checkpoints.save(3, arrays(3), [])
    monkeypatch.undo()
    assert checkpoints.steps() == [1, 2]
    assert restored_step(workdir) == 2


def test_a_checkpoint_that_cannot_fit_is_not_begun(workdir, monkeypatch):
    checkpoints = saved(workdir, 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=9000))
    with pytest.raises(UserError, match="A checkpoint needs 1.1 MB"):
        checkpoints.save(2, arrays(2), [])
    assert checkpoints.steps() == [1]
