import shutil
import subprocess

import pytest

from tests.launch.conftest import LAUNCH

FLAGS = ["--config=coco_qa", "--workdir=runs/a b"]


def test_a_stopped_job_requeues_with_its_arguments_intact(world, awkward):
    world.plan([75] * 4, [0] * 4)
    world.run("slurm.sh", "--nodes=2", "--gpus-per-node=h100:2", "--", *FLAGS, *awkward)
    assert world.records("exits") == [75, 0]
    assert world.records("trainings") == [["train", *FLAGS, *awkward, "--distributed"]] * 8
    assert {"--requeue", "--signal=TERM@300"} < set(world.records("calls")[0])


@pytest.mark.parametrize(
    ("actions", "exits"),
    [
        ([3], [3]),
        (["JobState=RUNNING PreemptTime=None"], [137]),
        (["JobState=CANCELLED"], [75]),
        ([75, 75], [75, 75]),
        (["JobState=RUNNING PreemptTime=2027-01-02T03:04:05", 0], [75, 0]),
        (["JobState=PENDING"] * 2, [137, 137, 75]),
    ],
    ids=["failed", "killed", "cancelled", "out of retries", "preempted", "requeued by Slurm"],
)
def test_only_a_stop_or_a_preemption_is_retried_and_not_for_ever(world, actions, exits):
    world.plan(*([action] for action in actions))
    world.run("slurm.sh", "--retries=1", "--", *FLAGS)
    assert world.records("exits") == exits
    assert world.records("trainings") == [["train", *FLAGS]] * len(actions)


@pytest.mark.parametrize("asked", [[], ["--mem=200G"], ["--mem-per-gpu=50G"], ["--mem", "0"]])
def test_memory_is_asked_for_in_one_way(world, asked):
    output = world.run("slurm.sh", "--dry-run", *asked, "--", *FLAGS)[1]
    words = [word for word in output.split() if word.startswith("--mem")]
    assert words == (asked[:1] or ["--mem-per-cpu=4G"])


def test_a_dry_run_prints_a_command_that_does_the_same(world, awkward):
    world.plan([0])
    code, output = world.run("slurm.sh", "--dry-run", "--", *FLAGS, *awkward)
    assert code == 0 and "srun" in output and not world.lines("calls")
    pasted = world.root / "checkout/launch/pasted"
    pasted.write_text(f"#!/bin/bash\n{output}")
    pasted.chmod(0o755)
    world.run("pasted")
    assert world.records("trainings") == [["train", *FLAGS, *awkward]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "--config=coco_qa"], "Add --workdir"),
        (FLAGS, "flags are missing"),
        (["--gres=gpu:4", "--", *FLAGS], "one task per GPU"),
        (["--retries=many", "--", *FLAGS], "not a whole number"),
    ],
)
def test_bad_input_is_refused(world, arguments, message):
    code, output = world.run("slurm.sh", *arguments)
    assert code == 2 and message in output and not world.lines("calls")


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_scripts_pass_shellcheck():
    done = subprocess.run(["shellcheck", *LAUNCH.glob("*.sh")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
