"""A training job on TPUs: its attempts and their retries."""

import json
import logging
import shlex
import tarfile
import time
from argparse import Namespace
from pathlib import Path

from tpu_attempt import TIMED_OUT, Attempt, Records
from tpu_compute import ComputeEngine
from tpu_existing import ExistingTpu
from tpu_gcloud import RESUMABLE, LaunchError
from tpu_machines import Machines, Unavailable
from tpu_queued import QueuedResource
from tpu_training import CHECKOUT, Training

log = logging.getLogger(__name__)

SOURCE = ("pyproject.toml", "constraints.txt", "README.md", "coatt_jax", "configs")
KIND = ("tpu", "accelerator_type")  # The options that say where the machines are to be found.


def machines_for(options: Namespace) -> Machines:
    if options.tpu:
        return ExistingTpu(options)
    return QueuedResource(options) if options.accelerator_type else ComputeEngine(options)


class Job:
    def __init__(self, options: Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.machines = machines_for(options)
        self.gcloud, self.records = (
            self.machines.gcloud,
            Records(self.machines, scratch / "records"),
        )

    def run(self, flags: list[str]) -> int:
        training = Training(self.options, flags, self.scratch)
        training.check(self.machines)
        self.machines.check_permissions()
        source = self.scratch / "source.tar.gz"  # Packed once, so that retries run the same code.
        if not self.options.dry_run:
            pack(source)
        earlier = self.last_machines()
        name = next(iter(earlier.attempts()), "")
        attempt = Attempt(name, earlier, self.records)
        if running := bool(name) and not attempt.is_over():
            log.warning("%s is running with the flags that it was given. Following it.", name)
        elif name:
            earlier.delete()
        for retries_left in reversed(range(self.options.retries + 1)):
            if not running:
                attempt = self.start(attempt.name, training, source)
            attempt.follow()
            attempt.machines.delete()
            code, reason = attempt.outcome()
            if self.options.dry_run:
                return 0
            log.info("%s %s. %s", attempt.name, reason, attempt.machines.released)
            if code != RESUMABLE or TIMED_OUT in attempt.exits:
                return code
            running = False
            log.info("Retries left: %d", retries_left)
        log.error("Gave up. The same command resumes the run.")
        return RESUMABLE

    def logs(self) -> int:
        name = max(self.records.attempts(), default=f"{self.machines.prefix}TIME")
        attempt = Attempt(name, self.last_machines(), self.records)
        attempt.follow()
        code, reason = attempt.outcome()
        if self.options.dry_run:
            return 0
        log.info("%s %s.", name, reason)
        return code

    def delete(self) -> int:
        machines = self.machines
        try:
            if not any(getattr(self.options, key) for key in KIND):
                machines = self.last_machines()
        except LaunchError as error:
            log.warning(
                "%s\nIf the job had --accelerator-type or --tpu, give that here too.", error
            )
        machines.delete()
        log.info("Nothing of %s is left on %s.", self.options.name, machines.place)
        return 0

    def last_machines(self) -> Machines:
        """Those of the last attempt, so that nothing is overlooked for want of an option."""
        kind = json.loads(self.gcloud.read(f"{self.records.url}/machines.json") or "{}")
        return machines_for(Namespace(**vars(self.options) | kind)) if kind else self.machines

    def start(self, previous: str, training: Training, source: Path) -> Attempt:
        machines = self.machines
        last = int(previous.removeprefix(machines.prefix) or 0)
        now = int(time.strftime("%Y%m%d%H%M%S", time.gmtime()))
        name = f"{machines.prefix}{max(now, last + 1)}"
        record = f"{self.records.url}/{name}"
        startup, kind = self.scratch / "startup.sh", self.scratch / "machines.json"
        startup.write_text(self.startup_script(name, training), "utf-8", newline="\n")
        kind.write_text(json.dumps({key: getattr(self.options, key) for key in KIND}))
        if self.options.dry_run:
            print(f"cat >{shlex.quote(str(startup))} <<'END'\n{startup.read_text('utf-8')}END")
        training.upload(self.gcloud)
        log.info("Starting %s. Its logs go to %s/", name, self.records.url)
        self.gcloud("storage cp", str(source), f"{record}.tar.gz")
        self.gcloud("storage cp", str(kind), f"{self.records.url}/machines.json")
        deadline = time.monotonic() + self.options.wait_minutes * 60
        while True:
            try:
                machines.create(name, startup, record)
                return Attempt(name, machines, self.records)
            except LaunchError as error:
                machines.delete()
                if not isinstance(error, Unavailable) or time.monotonic() > deadline:
                    raise
                log.info("%s. Waiting.", error)
                time.sleep(4 * self.options.poll_seconds)

    def startup_script(self, name: str, training: Training) -> str:
        settings = self.machines.host_settings(name) | {
            "RECORD": f"{self.records.url}/{name}",
            "HOSTS": self.machines.hosts,
            "LIMIT_SECONDS": f"{self.options.max_hours * 3600:f}",
            "NEEDED_GB": training.needed_gb,
            "COPIES": [word for pair in training.copies.items() for word in pair],
        }
        lines = [
            f"{key}=({shlex.join(value)})"
            if isinstance(value, list)
            else f"{key}={shlex.quote(str(value))}"
            for key, value in settings.items()
        ]
        flags = training.flags + ["--distributed"] * (self.machines.hosts > 1)
        script = (CHECKOUT / "launch/tpu_startup.sh").read_text("utf-8")
        return "\n".join(["#!/bin/bash", *lines, f"set -- {shlex.join(flags)}", script])


def pack(target: Path) -> None:
    """Archives what the installation needs and nothing else, with uncommitted changes."""
    with tarfile.open(target, "w:gz", dereference=True) as archive:
        for path in [*(CHECKOUT / name for name in SOURCE), *CHECKOUT.glob("LICENSE*")]:
            if not path.exists():
                raise LaunchError(f"{path} is missing. Launch from a complete checkout.")
            archive.add(path, path.name, filter=lambda f: None if "__pycache__" in f.name else f)
