"""What the Cloud TPU API's machines have in common, rented for one job or the user's own."""

from typing import Any, NamedTuple

from tpu_machines import SYSTEM_GB, Machines

DISK_GB = 107  # 100 GiB, and no flag changes it.
MEMORY_PERCENT = 75  # Of a host's memory, what may stand in for the disk.


class Generation(NamedTuple):
    runtime: str
    per_host: int  # Of the number in the type's name, in a slice of several hosts.
    memory_gb: dict[int, int]  # A host's, by its share of that number.


GENERATIONS = {
    "v2": Generation("tpu-ubuntu2204-base", 8, {8: 334}),
    "v3": Generation("tpu-ubuntu2204-base", 8, {8: 334}),
    "v4": Generation("tpu-ubuntu2204-base", 8, {8: 400}),
    "v5litepod": Generation("v2-alpha-tpuv5-lite", 4, {1: 48, 4: 192, 8: 384}),
    "v5p": Generation("v2-alpha-tpuv5", 8, {8: 448}),
    "v6e": Generation("v2-alpha-tpuv6e", 4, {1: 176, 4: 720, 8: 1440}),
}


class Slice(NamedTuple):
    runtime: str
    hosts: int
    room_gb: float

    @classmethod
    def of(cls, accelerator_type: str) -> "Slice | None":
        """None for a type that does not exist."""
        name, _, number = accelerator_type.partition("-")
        if name not in GENERATIONS or not number.isdecimal():
            return None
        (runtime, per_host, memory_gb), size = GENERATIONS[name], int(number)
        if size not in memory_gb and (size < 16 or size % per_host):
            return None
        share = size if size in memory_gb else per_host
        room = max(DISK_GB - SYSTEM_GB, memory_gb[share] * MEMORY_PERCENT / 100)
        return cls(runtime, size // share, room)


class TpuApi(Machines):
    more_room = "Choose a TPU whose hosts have more memory"

    def listed(self, kind: str) -> dict[str, Any]:
        found = self.gcloud.json(f"compute tpus {kind} list", self.zone)
        return {each["name"].rpartition("/")[2]: each for each in found}

    def node(self, name: str) -> tuple[str, dict[str, Any]]:
        """Its state, and all else. Under maintenance, a node still calls itself READY."""
        node = self.listed("tpu-vm").get(name, {})
        maintained = node.get("health") == "UNHEALTHY_MAINTENANCE" and node["state"] == "READY"
        return "REPAIRING" if maintained else node.get("state", "ABSENT"), node
