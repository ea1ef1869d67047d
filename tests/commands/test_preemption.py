import shutil
import signal

import pytest

from tests import kills
from tests.cli import TINY, coatt, finish, free_address, start

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("moment", ["extraction", "save", "export"])
def test_a_killed_run_resumes_to_the_same_bits(undisturbed, tmp_path, moment):
    assert kills.interrupt(tmp_path, moment) == -signal.SIGKILL
    coatt(*kills.flags(tmp_path))
    assert kills.outcome(tmp_path / "run") == kills.outcome(undisturbed / "run")


def test_sigterm_saves_and_resumes_to_the_same_bits(undisturbed, tmp_path):
    assert kills.interrupt(tmp_path, "training", number=signal.SIGTERM) == 75
    step = (tmp_path / "log").read_text().rpartition("Stopped at step ")[2].partition(".")[0]
    assert f"Resuming from step {step}\n" in coatt(*kills.flags(tmp_path)).stderr
    assert kills.outcome(tmp_path / "run") == kills.outcome(undisturbed / "run")


def test_a_run_in_a_bucket_resumes_on_a_wiped_disk(undisturbed, tmp_path):
    where = [f"--workdir=bucket://{tmp_path}/run", f"--config.cache_dir=bucket://{tmp_path}/cache"]
    disk = {"XDG_CACHE_HOME": str(tmp_path / "disk")}
    assert "Extracting" in coatt(*TINY, *where, "--config.train.epochs=2", env=disk).stderr
    shutil.rmtree(tmp_path / "disk")
    log = coatt(*TINY, *where, env=disk).stderr
    assert "Resuming from step" in log and "Extracting" not in log
    assert kills.outcome(tmp_path / "run") == kills.outcome(undisturbed / "run")


def test_a_run_saved_on_eight_devices_resumes_on_two(tmp_path):
    flags = [*kills.flags(tmp_path), "--config.model.name=lstm_qi"]
    first = coatt(
        *flags, "--config.train.epochs=1", "--config.features.placement=device", devices=8
    )
    assert "Training on 8 devices" in first.stderr and "resident" in first.stderr
    ((step, *_),) = kills.outcome(tmp_path / "run")[2]
    log = coatt(*flags, "--config.train.epochs=2", devices=2).stderr
    assert f"Resuming from step {step}\n" in log and "Training on 2 devices" in log
    assert [row[0] for row in kills.outcome(tmp_path / "run")[2]] == [step, 2 * step]


def pair(folder):
    folder.mkdir(exist_ok=True)
    flags = [*kills.flags(folder), "--config.model.name=abc_cnn", "--config.train.epochs=12"]
    flags += [f"--coordinator={free_address()}", "--processes=2"]
    with (folder / "log").open("w") as log:
        options = {"devices": 1, "stderr": log, "stdout": None}
        return [start(*flags, f"--process_id={i}", **options) for i in range(2)]


def test_two_processes_survive_a_stop_and_the_loss_of_one(tmp_path):
    calm, rough = tmp_path / "calm", tmp_path / "rough"
    for process in pair(calm):
        finish(process)
    assert (calm / "log").read_text().count("Training on 2 devices") == 1

    leader, other = pair(rough)
    kills.await_moment(leader, "training", rough / "run", rough / "log")
    other.kill()
    assert other.wait() == -signal.SIGKILL and leader.wait(300) != 0

    leader, other = pair(rough)
    kills.await_moment(leader, "start", rough / "run", rough / "log")
    other.terminate()
    assert (leader.wait(300), other.wait(300)) == (75, 75)

    for process in pair(rough):
        finish(process)
    assert kills.outcome(rough / "run") == kills.outcome(calm / "run")


def test_resident_features_stop_resume_and_profile_to_the_same_bits(undisturbed, tmp_path):
    resident = "--config.features.placement=device"
    assert kills.interrupt(tmp_path, "training", 0, signal.SIGTERM, [resident]) == 75
    log = coatt(*kills.flags(tmp_path), resident, "--profile").stderr
    assert "Resuming from step" in log and "resident" in log
    assert kills.outcome(tmp_path / "run") == kills.outcome(undisturbed / "run")
    (trace,) = tmp_path.glob("run/plugins/profile/*/*.xplane.pb")
    assert b"run_step" in trace.read_bytes()
