"""The launcher's command line."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from tpu_api import Slice

# The options that only Compute Engine takes.
COMPUTE_DEFAULTS = {"machine_type": "ct6e-standard-4t", "topology": None, "disk_gb": 300}


def matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def text(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ArgumentTypeError(f"{value!r} is not {wanted}")
        return value.rstrip("/")

    return text


def between(kind: type, low: float, high: float) -> Callable[[str], float]:
    def number(value: str) -> float:
        if not low <= kind(value) <= high:
            raise ArgumentTypeError(f"{value} is not between {low:g} and {high:g}")
        return kind(value)

    return number


def machine_type(value: str) -> str:
    if value.startswith(("ct3", "ct4", "ct5l")):
        raise ArgumentTypeError(
            f"Compute Engine does not rent {value}. For v5e and older, use the Cloud TPU API: "
            "--accelerator-type=v5litepod-4, or v4-8"
        )
    known = r"ct5p-hightpu-4t|ct6e-standard-[148]t|tpu7x-standard-[14]t"
    return matching(known, "a TPU machine such as ct6e-standard-4t")(value)


def accelerator_type(value: str) -> str:
    value = value.replace("v5e-", "v5litepod-")
    if not Slice.of(value):
        raise ArgumentTypeError(f"{value!r} is not a TPU type such as v4-8, v5litepod-16 or v6e-4")
    return value


def parse(arguments: list[str], description: str) -> Namespace:
    parser = ArgumentParser(description=description, allow_abbrev=False)
    add, kind = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    name = matching(r"[a-z0-9][a-z0-9-]{0,29}", "up to 30 lower-case letters, digits and hyphens")
    zone = matching(r"[a-z]+-[a-z]+\d+-\w+", "a zone such as us-east5-b")
    bucket = matching(r"gs://[a-z0-9][\w./-]*", "a bucket such as gs://my-bucket")
    topology = matching(r"[1-9]\d*(x[1-9]\d*){1,2}", "a topology such as 4x4")
    add("command", choices=("run", "logs", "delete"))
    add("name", type=name, help="the job; the same name resumes the same run")
    add("--project", required=True)
    add("--zone", type=zone, required=True)
    add("--bucket", type=bucket, required=True, help="holds the run, the features and the logs")
    kind(
        "--machine-type", type=machine_type, help="from Compute Engine (default: ct6e-standard-4t)"
    )
    kind("--accelerator-type", type=accelerator_type, help="from the Cloud TPU API, such as v4-8")
    kind("--tpu", type=matching(r"\w[\w.-]*", "a TPU's name"), help="one that you have already")
    add("--topology", type=topology, help="with --machine-type: a slice's chips, such as 4x4")
    add("--disk-gb", type=between(int, 50, 65536), help="with --machine-type (default: 300)")
    add("--spot", action="store_true", help="cheaper, and can be preempted")
    add("--vm-flag", action="append", default=[], help="for gcloud: --vm-flag=--network=lab")
    add("--no-check", action="store_true", help="neither check the data nor upload it")
    add(
        "--no-permission-check",
        action="store_true",
        help="with --accelerator-type: rent even if a host may be unable to delete its TPU",
    )
    add("--dry-run", action="store_true", help="print the commands and run none")
    for flag, number, default, meaning in [
        ("--max-hours", between(float, 0.0001, 2400), 24, "the longest that one attempt runs"),
        ("--retries", between(int, 0, 1000), 10, "new attempts after preemptions"),
        ("--wait-minutes", between(float, 0, 10080), 120, "the longest wait for a free TPU"),
        ("--poll-seconds", between(float, 0.01, 3600), 30, "the pause between looks at the job"),
    ]:
        add(flag, type=number, default=default, help=f"{meaning} (default: %(default)s)")
    options = parser.parse_args(arguments)
    if (options.tpu or options.accelerator_type) and (options.topology or options.disk_gb):
        parser.error("the Cloud TPU API takes no --topology or --disk-gb: the type decides both")
    if options.tpu and options.spot:
        parser.error("--tpu creates no machine, so it takes no --spot")
    for key, value in COMPUTE_DEFAULTS.items():
        setattr(options, key, getattr(options, key) or value)
    return options
