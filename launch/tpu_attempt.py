"""One attempt of a job, followed through its machines and through what its hosts report."""

import logging
import time
from pathlib import Path

from tpu_gcloud import RESUMABLE, LaunchError
from tpu_machines import Look, Machines

log = logging.getLogger(__name__)

TIMED_OUT = "124"  # The exit status of timeout(1).


class Records:
    """The bucket holds ATTEMPT.tar.gz, ATTEMPT.HOST.log and ATTEMPT.HOST.exit."""

    def __init__(self, machines: Machines, mirror: Path) -> None:
        self.url = f"{machines.options.bucket}/launch/{machines.options.name}"
        self.gcloud, self.mirror = machines.gcloud, mirror
        self.shown: dict[Path, int] = {}
        mirror.mkdir()

    def attempts(self) -> list[str]:
        self.sync()
        return sorted(path.name.removesuffix(".tar.gz") for path in self.mirror.glob("*.tar.gz"))

    def sync(self, attempt: str = "") -> None:
        """Fetches the records, and prints the attempt's new lines."""
        self.gcloud("storage rsync", self.url, str(self.mirror))
        for path in self.files(attempt, "log"):
            *lines, _unfinished = path.read_text("utf-8", "replace").split("\n")
            host = path.stem.rpartition(attempt)[2].lstrip("-.") or "tpu"
            for line in lines[self.shown.get(path, 0) :]:
                print(f"[{host}] {line}", flush=True)
            self.shown[path] = max(len(lines), self.shown.get(path, 0))

    def files(self, attempt: str, suffix: str) -> list[Path]:
        return sorted(self.mirror.glob(f"{attempt}.*.{suffix}"))


class Attempt:
    def __init__(self, name: str, machines: Machines, records: Records) -> None:
        self.name, self.machines, self.records = name, machines, records
        self.options, self.look = machines.options, Look()

    @property
    def exits(self) -> list[str]:
        return [path.read_text().strip() for path in self.records.files(self.name, "exit")]

    @property
    def started(self) -> int:
        return len(self.records.files(self.name, "log"))

    def follow(self) -> None:
        """Prints the hosts' logs until the attempt is over, and outlasts a lost connection."""
        failures, polls = 0, 0
        while True:
            try:
                if self.is_over():
                    return
                failures = 0
            except LaunchError as error:
                failures += 1
                if failures == 20:
                    raise LaunchError(f"{error}\nThe job goes on without the launcher.") from None
            # Polls are counted, not seconds: a laptop's sleep is no wait for capacity.
            polls += 1
            waited = polls * self.options.poll_seconds / 60
            if waited > self.options.wait_minutes and not (failures or self.started):
                log.error("No host started in %g minutes.", self.options.wait_minutes)
                return
            time.sleep(self.options.poll_seconds)

    def is_over(self) -> bool:
        self.records.sync(self.name)
        exits, before = self.exits, self.look
        self.look = look = self.machines.look(self.name, self.started > 0, exits)
        if look.waiting:
            if look.waiting != before.waiting:
                log.info("Waiting for the TPU: %s", look.waiting)
            return False
        failed = not {"0", str(RESUMABLE)}.issuperset(exits)
        return failed or look.hosts < self.started or len(exits) >= look.hosts

    def outcome(self) -> tuple[int, str]:
        self.records.sync(self.name)
        exits = self.exits
        everyone = set(exits) if len(exits) == self.started else set()
        if everyone == {"0"}:
            return 0, "finished"
        if TIMED_OUT in exits:
            return RESUMABLE, "reached --max-hours. The same command resumes it"
        # Asked before any code is believed: JAX aborts the processes that outlive a lost host.
        if self.look.lost or "restarted" in exits or self.machines.interrupted(self.name):
            return RESUMABLE, "was preempted"
        if everyone == {str(RESUMABLE)}:
            return RESUMABLE, "stopped and can resume"
        if codes := set(exits) - {"0", str(RESUMABLE), "shutdown"}:
            return 1, f"failed with exit status {', '.join(sorted(codes))}"
        if self.look.refused:
            return 1, f"was refused: {self.look.refused.rstrip('.')}"
        if self.started:
            return 1, "was stopped or deleted, and not by a preemption"
        if self.look.waiting:
            return 1, f"got no TPU ({self.look.waiting}). Raise --wait-minutes, or try another zone"
        return 1, (
            "left no log. Check that the machines' service account may write to "
            f"{self.options.bucket}"
        )
