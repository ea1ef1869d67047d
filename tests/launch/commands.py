"""Command lines for tpu.py."""

PLACE = ["job", "--project=p", "--zone=us-east5-b", "--bucket=gs://bucket", "--poll-seconds=0.05"]
STORAGE = ["--workdir=gs://bucket/runs/job", "--config.cache_dir=gs://bucket/cache"]


def run(*options, flags=(), check=False):
    """The check takes seconds to import the package, and has tests of its own."""
    skip = [] if check else ["--no-check"]
    return "tpu.py", "run", *PLACE, *skip, *options, "--", "--config=coco_qa", *flags


def start_training(world, *options, hosts=1):
    world.plan(["wait"] * hosts)
    launcher = world.start(*run(*options))
    world.wait_for(lambda: len(world.lines("trainings")) == hosts)
    return launcher
