"""A TPU or a slice from the Cloud TPU API, as a queued resource."""

import logging
import math
from argparse import Namespace
from pathlib import Path

from tpu_api import MEMORY_PERCENT, Slice, TpuApi
from tpu_machines import Look
from tpu_permissions import require_delete_permission

log = logging.getLogger(__name__)

QUEUE = "queued-resources"
WAITING = {"CREATING", "ACCEPTED", "WAITING_FOR_RESOURCES", "PROVISIONING"}


class QueuedResource(TpuApi):
    place = "the Cloud TPU API"
    deletion_tries = 40  # A request cannot be deleted while its machines come or go.

    def __init__(self, options: Namespace) -> None:
        super().__init__(options)
        kind = Slice.of(options.accelerator_type)
        assert kind
        self.runtime, self.hosts, self.room_gb = kind

    def attempts(self) -> list[str]:
        return self.ours(self.listed(QUEUE))

    def check_permissions(self) -> None:
        if not self.options.no_permission_check:
            require_delete_permission(self.gcloud, self.options.vm_flag)

    def host_settings(self, attempt: str) -> dict[str, object]:
        return {
            "DELETE": self.gcloud.command(*self._deletion(attempt)),
            "DELETE_MINUTES": self.limit_minutes,
            "MEMORY_PERCENT": MEMORY_PERCENT,
        }

    def create(self, attempt: str, startup: Path, record: str) -> None:
        self.gcloud(
            f"compute tpus {QUEUE} create",
            attempt,
            self.zone,
            f"--node-id={attempt}",
            f"--accelerator-type={self.options.accelerator_type}",
            f"--runtime-version={self.runtime}",
            f"--valid-until-duration={max(1, math.ceil(self.options.wait_minutes))}m",
            self.scripts_flag(startup),
            *["--spot"] * self.options.spot,
            *self.options.vm_flag,
        )

    def look(self, attempt: str, started: bool, exits: list[str]) -> Look:
        request = self.listed(QUEUE).get(attempt, {}).get("state", {"state": "DELETING"})
        if (state := request["state"]) in WAITING:
            return Look(waiting=state)
        if state == "FAILED":
            error = request.get("failedData", {}).get("error", {})
            return Look(refused=error.get("message", "the request has FAILED"))
        if state != "ACTIVE":
            return Look(lost=state != "DELETING" and request.get("stateInitiator") != "USER")
        state, _ = self.node(attempt)
        if state in ("READY", "CREATING") and "shutdown" not in exits:
            return Look(self.hosts)
        if state in ("DELETING", "ABSENT"):  # The request will soon say by whom.
            return Look(waiting="its machines are being deleted")
        return Look(lost=state not in ("STOPPING", "STOPPED"))

    def remove(self) -> None:
        for name in self.to_delete(self.attempts()):
            log.info("Deleting %s (%s)", name, QUEUE)
            self.gcloud(*self._deletion(name))

    def _deletion(self, name: str) -> list[str]:
        return [f"compute tpus {QUEUE} delete", name, self.zone, "--force"]
