"""TPUs from Compute Engine: one VM, or a managed instance group for a slice."""

import logging
import math
from argparse import Namespace
from pathlib import Path

from tpu_gcloud import LaunchError
from tpu_machines import SYSTEM_GB, Look, Machines, Unavailable

log = logging.getLogger(__name__)

# In the order of deletion: each may use those after it.
GROUPS, INSTANCES, TEMPLATES, POLICIES = KINDS = (
    "instance-groups managed",
    "instances",
    "instance-templates",
    "resource-policies",
)
ALIVE = {"PENDING", "PROVISIONING", "STAGING", "RUNNING"}
INTERRUPTIONS = {
    "compute.instances.preempted",
    "compute.instances.hostError",
    "compute.instances.terminateOnHostMaintenance",
}


class ComputeEngine(Machines):
    place, more_room = "Compute Engine", "Raise --disk-gb"

    def __init__(self, options: Namespace) -> None:
        super().__init__(options)
        per_host, topology = int(options.machine_type[-2]), options.topology
        chips = math.prod(map(int, topology.split("x"))) if topology else per_host
        if chips % per_host:
            raise LaunchError(
                f"--topology={topology} is no whole number of {options.machine_type} hosts."
            )
        self.hosts, self.room_gb = chips // per_host, options.disk_gb - SYSTEM_GB
        self.region = options.zone.rpartition("-")[0]

    def attempts(self) -> list[str]:
        found = [*self._find(GROUPS), *self._find(INSTANCES)]
        return [name[: len(self.prefix) + 14] for name in found]

    def host_settings(self, attempt: str) -> dict[str, object]:
        deletion = self._deletion(GROUPS if self.hosts > 1 else INSTANCES, attempt)
        return {"POWER_OFF_MINUTES": self.limit_minutes, "DELETE": self.gcloud.command(*deletion)}

    def create(self, attempt: str, startup: Path, record: str) -> None:
        flags = self._vm_flags(startup)
        try:
            if self.hosts == 1:
                self.gcloud(f"compute {INSTANCES} create", attempt, self.zone, *flags)
            else:
                self._create_slice(attempt, flags)
        except LaunchError as error:
            if "RESOURCE_POOL_EXHAUSTED" in str(error):
                raise Unavailable("The zone has no free TPU") from error
            raise

    def look(self, attempt: str, started: bool, exits: list[str]) -> Look:
        if states := list(self._find(INSTANCES).values()):
            return Look(len(states) * ALIVE.issuperset(states))
        if started or not self._find(GROUPS):
            return Look()
        group = self.gcloud.json(f"compute {GROUPS} describe", attempt, self.zone)
        check = group["status"].get("bulkInstanceOperation", {}).get("lastProgressCheck", {})
        errors = check.get("error", {}).get("errors", [])
        reason = "; ".join(f"{each['code']}: {each.get('message', '')}" for each in errors)
        if "QUOTA_EXCEEDED" in reason:  # The group would go on waiting for quota.
            return Look(refused=reason)
        return Look(waiting=reason or "the group has no hosts yet")

    def interrupted(self, attempt: str) -> bool:
        flags = f"--zones={self.options.zone}", f"--filter=targetLink~{attempt}"
        kinds = self.gcloud("compute operations list", *flags, "--format=value(operationType)")
        return not INTERRUPTIONS.isdisjoint(kinds.split())

    def remove(self) -> None:
        for kind in KINDS:
            for name in self.to_delete(self._find(kind)):
                log.info("Deleting %s (%s)", name, kind)
                self.gcloud(*self._deletion(kind, name))

    def _find(self, kind: str) -> dict[str, str]:
        """The job's resources of one kind, with the status of those that are instances."""
        flags = [f"--filter=name~^{self.prefix}"]
        flags += ["--format=value(name,status)" if kind == INSTANCES else "--format=value(name)"]
        flags += [f"--zones={self.options.zone}"] if kind in (GROUPS, INSTANCES) else []
        lines = self.gcloud(f"compute {kind} list", *flags).splitlines()
        found = dict(line.partition("\t")[::2] for line in lines)
        return {name: found[name] for name in self.ours(found)}

    def _deletion(self, kind: str, name: str) -> list[str]:
        place = {TEMPLATES: [], POLICIES: [f"--region={self.region}"]}.get(kind, [self.zone])
        return [f"compute {kind} delete", name, *place]

    def _vm_flags(self, startup: Path) -> list[str]:
        options = self.options
        ironwood = options.machine_type.startswith("tpu7x")
        image = "2404-amd64-tpu-tpu7x" if ironwood else "2204-amd64-tpu-v5e-v5p-v6e"
        flags = [
            f"--machine-type={options.machine_type}",
            f"--image-family=ubuntu-accel-{image}",
            "--image-project=ubuntu-os-accelerator-images",
            f"--boot-disk-size={options.disk_gb}GB",
            "--maintenance-policy=TERMINATE",
            "--no-restart-on-failure",
            "--scopes=cloud-platform",
            self.scripts_flag(startup),
        ]
        if options.machine_type == "ct6e-standard-8t":
            flags += ["--threads-per-core=1"]
        if options.spot:
            flags += ["--provisioning-model=SPOT"]
        if options.spot and self.hosts > 1:  # Spot VMs in a group can have no time limit.
            flags += ["--instance-termination-action=STOP"]
        else:
            flags += [f"--max-run-duration={self.limit_minutes}m"]
            flags += ["--instance-termination-action=DELETE"]
        return flags + options.vm_flag

    def _create_slice(self, attempt: str, vm_flags: list[str]) -> None:
        region = f"projects/{self.options.project}/regions/{self.region}"
        self.gcloud(f"compute {TEMPLATES} create", attempt, *vm_flags)
        self.gcloud(
            f"compute {POLICIES} create workload-policy",
            attempt,
            f"--region={self.region}",
            "--type=high-throughput",
            f"--accelerator-topology={self.options.topology}",
        )
        self.gcloud(
            f"compute {GROUPS} create",
            attempt,
            self.zone,
            f"--size={self.hosts}",
            f"--template={attempt}",
            f"--workload-policy={region}/resourcePolicies/{attempt}",
            "--target-size-policy-mode=bulk",
            "--default-action-on-vm-failure=do-nothing",
        )
