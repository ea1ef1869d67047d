"""A TPU or a slice that the user has already. The job is a systemd service on each host."""

import functools
import math
import re
import shlex
from pathlib import Path

from tpu_api import MEMORY_PERCENT, Slice, TpuApi
from tpu_gcloud import RESUMABLE, LaunchError
from tpu_machines import Look, Unavailable

RETURNING = {"CREATING", "STARTING", "RESTARTING", "REIMAGING", "REPAIRING"}
SAVE_SECONDS = 120


class Gone(LaunchError):
    code = RESUMABLE


class ExistingTpu(TpuApi):
    place = "the TPU that was named"
    released = "The TPU is still yours, and is billed until you delete it."

    @functools.cached_property
    def _description(self) -> dict:
        state, node = self.node(self.options.tpu)
        if state == "ABSENT" and not self.options.dry_run:
            raise LaunchError(
                f"The Cloud TPU API has no TPU named {self.options.tpu} in {self.options.zone}. "
                f"See `gcloud compute tpus tpu-vm list {self.zone}`."
            )
        return node

    @functools.cached_property
    def hosts(self) -> int:  # type: ignore[override]
        return (
            self._kind.hosts if self._kind else len(self._description.get("networkEndpoints", [0]))
        )

    @functools.cached_property
    def room_gb(self) -> float:  # type: ignore[override]
        return self._kind.room_gb if self._kind else math.inf

    @property
    def _kind(self) -> Slice | None:
        return Slice.of(self._description.get("acceleratorType", ""))

    def attempts(self) -> list[str]:
        ready = self.node(self.options.tpu)[0] == "READY"
        return self.ours(self._services()) if ready else []

    def host_settings(self, attempt: str) -> dict[str, object]:
        return {"MEMORY_PERCENT": MEMORY_PERCENT}

    def create(self, attempt: str, startup: Path, record: str) -> None:
        name, (state, _) = self.options.tpu, self.node(self.options.tpu)
        if state in RETURNING:
            raise Unavailable(f"{name} is {state}")
        if state != "READY" and not self.options.dry_run:
            raise Gone(f"{name} is {state}. Start or create it again; the same command resumes.")
        if self.ours(services := self._services()):
            raise Unavailable("The last attempt is still running on some hosts")
        if services:
            raise LaunchError(f"{name} is busy with {services[0]}. Wait for that, or delete it.")
        self.gcloud("storage cp", str(startup), f"{record}.sh")
        script = f'"$HOME/.{self.prefix}startup.sh"'
        # Only the script gets SIGTERM, so that it can pass it on and report.
        properties = f"--property=KillMode=mixed --property=TimeoutStopSec={SAVE_SECONDS}"
        # gcloud repeats a command whose connection broke.
        self._everywhere(
            f"systemctl is-active --quiet {attempt} || {{ "
            f"gcloud storage cp {shlex.quote(f'{record}.sh')} {script} && "
            f"sudo systemd-run --unit={attempt} --collect {properties} bash {script}; }}"
        )

    def look(self, attempt: str, started: bool, exits: list[str]) -> Look:
        state, _ = self.node(self.options.tpu)
        if state == "READY":
            return Look(self._services().count(attempt))
        return Look(lost=state in {*RETURNING, "PREEMPTED", "TERMINATED"})

    def remove(self) -> None:
        """Stops the training, which saves first. The TPU is never stopped or deleted."""
        for name in self.to_delete(set(self.attempts())):
            self._everywhere(f"! systemctl is-active --quiet {name} || sudo systemctl stop {name}")

    def _services(self) -> list[str]:
        """The attempts of any job, once for each host that runs them."""
        listing = self._everywhere("systemctl list-units --plain --no-legend --full 'coatt-*'")
        return re.findall(r"(coatt-[a-z0-9-]+-\d{14})\.service", listing)

    def _everywhere(self, command: str) -> str:
        flags = "--worker=all", f"--command={command}", *self.options.vm_flag
        return self.gcloud("compute tpus tpu-vm ssh", self.options.tpu, self.zone, *flags)
