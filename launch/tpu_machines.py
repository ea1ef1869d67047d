"""What a job needs of its machines, whichever way it comes by them."""

import logging
import re
import time
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tpu_gcloud import Gcloud, LaunchError

log = logging.getLogger(__name__)

# The time that a host has, past --max-hours, to save and delete itself before it is stopped.
GRACE_MINUTES = 30
SYSTEM_GB = 20  # Of a host's disk: the system, the packages and the towers' weights.


class Unavailable(LaunchError):
    """There is no TPU now, and there may be one later."""


class Look(NamedTuple):
    """An attempt's machines at one moment."""

    hosts: int = 0  # How many are at work.
    waiting: str = ""  # Why it is too soon to say more.
    refused: str = ""  # Why they will never start.
    lost: bool = False  # Whether Google has taken them away.


class Machines(ABC):
    """Each attempt of a job is named coatt-JOB-TIME, and so is whatever is created for it."""

    place: str  # Where they are sought.
    hosts: int
    room_gb: float  # What a host can hold of photos and features.
    more_room: str
    released = "Its machines are deleted."
    deletion_tries = 10

    def __init__(self, options: Namespace) -> None:
        self.options, self.gcloud = options, Gcloud(options.project, options.dry_run)
        self.prefix, self.zone = f"coatt-{options.name}-", f"--zone={options.zone}"
        self.limit_minutes = int(options.max_hours * 60) + GRACE_MINUTES

    @abstractmethod
    def attempts(self) -> list[str]:
        """Those that still have machines."""

    @abstractmethod
    def host_settings(self, attempt: str) -> dict[str, object]:
        """Variables for tpu_startup.sh."""

    @abstractmethod
    def create(self, attempt: str, startup: Path, record: str) -> None:
        """Has every host run `startup`. `record` begins the attempt's names in the bucket."""

    @abstractmethod
    def look(self, attempt: str, started: bool, exits: list[str]) -> Look:
        """`started` and `exits` are what the hosts have reported so far."""

    @abstractmethod
    def remove(self) -> None:
        """Gives back all that the job has."""

    def check_permissions(self) -> None:  # noqa: B027 (most machines stop billing without any)
        """Raises `LaunchError` if a host could not end its own billing."""

    def interrupted(self, attempt: str) -> bool:
        """Whether there is a record, once the machines are gone, that Google took one away."""
        return False

    def delete(self) -> None:
        """It persists, as a host may be deleting the same thing."""
        for tries_left in reversed(range(self.deletion_tries)):
            try:
                return self.remove()
            except LaunchError as error:
                if not tries_left:
                    raise LaunchError(
                        f"{error}\n{self.prefix}* in {self.options.zone} MAY STILL BE BILLED. "
                        "Use the `delete` command or the Cloud console."
                    ) from None
                time.sleep(self.options.poll_seconds)
        return None

    def ours(self, names: Iterable[str]) -> list[str]:
        """The names of this job's attempts and of their hosts."""
        return [name for name in names if re.fullmatch(rf"{self.prefix}\d{{14}}(-\w{{4}})?", name)]

    def to_delete(self, names: Iterable[str]) -> list[str]:
        return [f"{self.prefix}TIME"] if self.options.dry_run else list(names)

    @staticmethod
    def scripts_flag(startup: Path) -> str:
        shutdown = Path(__file__).with_name("tpu_shutdown.sh")
        return f"--metadata-from-file=startup-script={startup},shutdown-script={shutdown}"
