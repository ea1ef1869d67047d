import signal
import tarfile

import pytest

from tests.launch.commands import PLACE, STORAGE, run, start_training

SLICE = "--topology=2x4"


def test_a_preempted_run_saves_and_resumes_with_its_arguments_intact(world, awkward):
    world.plan(["preempt"], [0])
    world.fault("stockout")
    code, output = world.run(*run("--spot", flags=awkward))
    assert code == 0, output
    assert world.records("trainings") == [["train", "--config=coco_qa", *awkward, *STORAGE]] * 2
    assert len(world.lines("saves")) == 1
    assert "no free TPU" in output and "was preempted" in output
    assert output.count("attempt 0 rank 0") == output.count("attempt 1 rank 0") == 1
    assert "pip install --python .venv -c constraints.txt .[tpu]" in world.lines("uv")
    assert not world.resources() and not list(world.root.rglob("injected"))
    with tarfile.open(next(world.root.glob("bucket/launch/job/*.tar.gz"))) as source:
        assert "configs/coco_qa.py" in source.getnames() and ".env" not in source.getnames()


def test_a_slice_that_loses_a_host_resumes_although_the_survivor_aborts(world):
    world.plan(["vanish", "abort"], [0, 0])
    code, output = world.run(*run("--spot", SLICE))
    assert code == 0, output
    assert len(world.lines("attempts")) == 2
    assert all("--distributed" in flags for flags in world.records("trainings"))
    assert not world.resources()


def test_a_failure_on_one_host_ends_the_slice_for_good(world):
    world.plan(["wait", 3])
    code, output = world.run(*run("--spot", SLICE))
    assert code == 1 and "failed with exit status 3" in output
    assert len(world.lines("attempts")) == 1 and not world.resources()


@pytest.mark.parametrize(
    ("plan", "option", "message"),
    [([[75], [75]], "--retries=1", "Gave up"), ([["wait"]], "--max-hours=0.0001", "--max-hours")],
)
def test_retries_and_hours_are_bounded(world, plan, option, message):
    world.plan(*plan)
    code, output = world.run(*run(option))
    assert code == 75 and message in output
    assert len(world.lines("attempts")) == len(plan) and not world.resources()


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("install", [], "no wheel for libtpu"),
        ("bucket", [], "may write to gs://bucket"),
        ("quota", [SLICE], "QUOTA_EXCEEDED"),
        ("pending", [SLICE, "--wait-minutes=0"], "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"),
        ("pending late-quota", [SLICE], "was refused: QUOTA_EXCEEDED: Quota 'TPUS' exceeded"),
    ],
)
def test_a_failed_start_is_explained_and_leaves_nothing(world, fault, options, message):
    for name in fault.split():
        world.fault(name)
    code, output = world.run(*run(*options))
    assert code == 1 and message in output
    assert len(world.lines("attempts")) <= 1 and not world.resources()


@pytest.mark.parametrize("hosts", [1, 2])
def test_the_machines_delete_themselves_without_the_launcher(world, hosts):
    start_training(world, f"--topology={2 * hosts}x2", hosts=hosts).kill()
    (world.root / "finish").touch()
    world.wait_for(lambda: not {"instances", "instance-groups"} & set(world.resources()))
    code, output = world.run("tpu.py", "logs", *PLACE)
    assert code == 0 and "attempt 0 rank 0" in output and "finished" in output


def test_a_machine_that_may_not_delete_itself_powers_off(world):
    world.fault("self-delete")
    start_training(world).kill()
    (shutdowns,) = world.root.glob("hosts/*/shutdown")
    (world.root / "finish").touch()
    world.wait_for(lambda: world.lines(shutdowns) == ["-h +1470", "-h now"])
    assert "could not delete itself" in world.run("tpu.py", "logs", *PLACE)[1]


def test_ctrl_c_detaches_run_attaches_and_delete_is_final(world):
    first = start_training(world)
    first.send_signal(signal.SIGINT)
    assert "STILL RUNNING" in first.communicate()[0] and world.resources() == ["instances"]
    second = world.start(*run())
    assert any("Following it" in line for line in second.stdout)
    assert world.run("tpu.py", "delete", *PLACE)[0] == 0
    assert "not by a preemption" in second.communicate()[0]
    assert len(world.lines("attempts")) == len(world.lines("saves")) == 1
    assert not world.resources()


def test_delete_spares_other_jobs_and_says_when_it_fails(world):
    instances = world.root / "cloud/instances"
    instances.mkdir(parents=True)
    (instances / "coatt-job-2-20270102030405").touch()
    assert world.run("tpu.py", "delete", *PLACE)[0] == 0 and world.resources()
    (instances / "coatt-job-20270102030405").touch()
    world.fault("delete")
    code, output = world.run("tpu.py", "delete", *PLACE, "--poll-seconds=0.01")
    assert code == 1 and "MAY STILL BE BILLED" in output


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        (["--spot"], "=SPOT --max-run-duration=1470m --instance-termination-action=DELETE", "bulk"),
        (["--topology=4x4", "--max-hours=2"], "--size=4 --max-run-duration=150m", "SPOT"),
        (["--spot", SLICE], "--instance-termination-action=STOP", "--max-run-duration"),
        (["--machine-type=ct6e-standard-8t"], "--threads-per-core=1 2204", "tpu7x"),
        (["--machine-type=tpu7x-standard-4t", "--vm-flag=--network=a"], "2404 --network=a", "2204"),
    ],
)
def test_a_dry_run_prints_the_commands_and_runs_none(world, options, present, absent):
    code, output = world.run(*run("--dry-run", *options))
    commands = "\n".join(line for line in output.splitlines() if line.startswith("gcloud"))
    assert code == 0 and not world.lines("calls")
    for text in [*present.split(), "--boot-disk-size=300GB", "instances delete"]:
        assert text in commands
    assert absent not in commands


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (run("--bucket=/mnt/disk"), "not a bucket"),
        (run(flags=["--workdir", "runs/a"]), "--workdir=runs/a would be deleted"),
        (run(flags=["--config.cache_dir=/c"]), "--config.cache_dir=/c would be deleted"),
        (run(flags=["--config=../mine.py"]), "It holds coco_qa"),
        (run("--topology=3x3"), "no whole number"),
        (run(flags=["--config=coco_qa.py"]), "It holds coco_qa"),
        (run("--max-hours=nan"), "not between"),
        (run("--machine-type=ct5lp-hightpu-4t"), "--accelerator-type=v5litepod-4"),
        (run("--accelerator-type=v4-4"), "not a TPU type"),
        (run("--accelerator-type=v4-8", "--disk-gb=500"), "no --topology or --disk-gb"),
        (run("--tpu=mine", "--spot"), "takes no --spot"),
    ],
)
def test_bad_input_is_refused_before_anything_is_created(world, arguments, message):
    code, output = world.run(*arguments)
    assert code != 0 and message in output and not world.lines("calls")
