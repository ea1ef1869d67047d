"""The Cloud TPU API: a queued resource, or a TPU that the user has."""

import pytest

from tests.launch.commands import PLACE, STORAGE, run, start_training

ONE, TWO, MINE = "--accelerator-type=v4-8", "--accelerator-type=v4-16", "--tpu=mine"


@pytest.mark.parametrize(
    ("kind", "first"), [(ONE, ["preempt"]), (ONE, ["reboot"]), (TWO, ["vanish", "abort"])]
)
def test_a_queued_resource_that_google_interrupts_is_requested_again(world, kind, first):
    world.plan(first, [0] * len(first))
    code, output = world.run(*run(kind, "--spot"))
    assert code == 0 and "was preempted" in output, output
    flags = ["train", "--config=coco_qa", *STORAGE, *["--distributed"] * (kind == TWO)]
    assert world.records("trainings") == [flags] * 2 * len(first)
    assert not world.resources() and not world.lines("mounts")


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("quota", [], "QUOTA_EXCEEDED"),
        ("late-quota", [], "was refused: Quota exhausted"),
        (None, ["--wait-minutes=0"], "got no TPU (WAITING_FOR_RESOURCES)"),
    ],
)
def test_a_request_that_is_not_granted_is_explained_and_withdrawn(world, fault, options, message):
    for name in filter(None, ["pending", fault]):
        world.fault(name)
    code, output = world.run(*run(ONE, *options))
    assert code == 1 and message in output and not world.resources()


def test_a_queued_resource_deletes_itself_and_has_a_timer_to_do_so(world):
    start_training(world, ONE).kill()
    (timer,) = world.lines("timers")
    assert timer.startswith("--on-active=1470m gcloud compute tpus queued-resources delete coatt-")
    (world.root / "finish").touch()
    world.wait_for(lambda: not world.resources())
    code, output = world.run("tpu.py", "logs", *PLACE)
    assert code == 0 and "finished" in output
    assert not list(world.root.glob("hosts/*/shutdown"))


def test_delete_finds_a_queued_resource_untold_and_is_final(world):
    launcher = start_training(world, ONE)
    code, output = world.run("tpu.py", "delete", *PLACE)
    assert code == 0 and "Cloud TPU API" in output and not world.resources()
    assert "not by a preemption" in launcher.communicate()[0]
    assert len(world.lines("attempts")) == len(world.lines("saves")) == 1


@pytest.mark.parametrize(
    ("kind", "present", "hosts"),
    [
        ("v4-32", "--runtime-version=tpu-ubuntu2204-base", 4),
        ("v5e-8", "--accelerator-type=v5litepod-8 --runtime-version=v2-alpha-tpuv5-lite ", 1),
        ("v6e-16", "--runtime-version=v2-alpha-tpuv6e --valid-until-duration=120m", 4),
    ],
)
def test_the_type_decides_the_runtime_and_the_hosts(world, kind, present, hosts):
    code, output = world.run(*run(f"--accelerator-type={kind}", "--dry-run"))
    assert code == 0 and present in output and f"\nHOSTS={hosts}\n" in output
    assert not world.lines("calls")


def untouched(world):
    calls = [call for call in world.lines("calls") if call.startswith("compute")]
    verbs = {call.split()[3] for call in calls}
    return verbs == {"list", "ssh"} and not list(world.root.glob("hosts/*/shutdown"))


def test_the_users_slice_retries_in_memory_if_the_disk_is_small_and_is_left_on(world, awkward):
    (world.root / "mine").write_text("0 1\n")
    world.fault("disk")
    world.plan([75, 75], [0, 0])
    code, output = world.run(*run(MINE, flags=awkward))
    assert code == 0 and "still yours" in output, output
    flags = ["train", "--config=coco_qa", *awkward, *STORAGE, "--distributed"]
    assert world.records("trainings") == [flags] * 4
    mounts = ["--lazy cache"] * 4 + ["-t tmpfs -o size=75% coatt cache"] * 4
    assert sorted(world.lines("mounts")) == mounts and untouched(world)


def test_the_users_tpu_runs_one_job_which_delete_only_stops(world):
    (world.root / "mine").write_text("0\n")
    start_training(world, MINE).kill()
    code, output = world.run(*(word.replace("job", "other") for word in run(MINE)))
    assert code == 1 and "busy with coatt-job-" in output
    second = world.start(*run())
    assert any("Following it" in line for line in second.stdout)
    assert world.run("tpu.py", "delete", *PLACE)[0] == 0
    assert "not by a preemption" in second.communicate()[0]
    assert len(world.lines("trainings")) == len(world.lines("saves")) == 1 and untouched(world)


def test_the_users_tpu_must_exist_and_is_not_replaced_when_preempted(world):
    code, output = world.run(*run(MINE))
    assert code == 1 and "no TPU named mine" in output
    (world.root / "mine").write_text("0\n")
    world.plan(["vanish"])
    code, output = world.run(*run(MINE))
    assert code == 75 and "mine is PREEMPTED" in output and untouched(world)
