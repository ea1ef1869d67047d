"""The processes of one run: joining them, and agreeing among them.

Every function here but `is_leader` must be called by all hosts, in the same order.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from coatt_jax.devices import backend
from coatt_jax.devices.coordinator import choose_bind_address, detect_cluster
from coatt_jax.errors import Stopped, UserError

T = TypeVar("T")


def join(
    coordinator: str = "", processes: int = 0, process_id: int = 0, device: str = "auto"
) -> None:
    """Connects to the other processes. With no coordinator, JAX asks Cloud TPU or Slurm."""
    jax.config.update("jax_enable_preemption_service", False)  # `StopRequest` takes SIGTERM.
    cluster = (coordinator, processes, process_id) if coordinator else detect_cluster()
    jax.distributed.initialize(
        *cluster,
        # Under Slurm, detection also assigns each process its GPU.
        cluster_detection_method="deactivate" if coordinator else None,
        coordinator_bind_address=choose_bind_address(*cluster),
    )
    backend.require(device)
    if jax.default_backend() == "gpu" and jax.process_count() > 1:
        # GPUs share out the tuning of each program, so all must compile it. Only the leader writes
        # the cache: if it alone found a program there, the others would wait for ever.
        jax.config.update("jax_enable_compilation_cache", False)
    barrier()  # Opens the connections now, while the hosts are in step: that has a time limit.


def is_leader() -> bool:
    """The leader alone reads and writes the workdir."""
    return jax.process_index() == 0


def on_any(flag: bool, ask: bool = True) -> bool:
    """Whether any host raises `flag`. Several hosts that do not `ask` take it that none does."""
    if jax.process_count() == 1:
        return flag
    return ask and bool(multihost_utils.process_allgather(np.array(flag)).any())


def barrier() -> None:
    on_any(False)


def broadcast(tree: T) -> T:
    """The leader's arrays. The others pass arrays of the same shapes."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def from_each(work: Callable[[], Any]) -> list[Any]:
    """Each host's JSON result. If one is refused or stopped, so are all, with the same words."""
    if jax.process_count() == 1:
        return [work()]
    try:
        reply = {"result": work()}
    except (UserError, Stopped) as error:
        reply = {"refusal" if isinstance(error, UserError) else "stop": str(error)}
    sent = json.dumps(reply).encode()
    longest = int(multihost_utils.process_allgather(np.array(len(sent))).max())
    padded = np.frombuffer(sent.ljust(1 << longest.bit_length()), np.uint8)  # Few shapes compile.
    replies = [json.loads(each.tobytes()) for each in multihost_utils.process_allgather(padded)]
    for ending, kind in (("refusal", UserError), ("stop", Stopped)):
        if messages := [each[ending] for each in replies if ending in each]:
            raise kind("\n".join(dict.fromkeys(messages)))
    return [each["result"] for each in replies]


def from_leader(decide: Callable[[], Any]) -> Any:
    """Runs `decide` on the leader alone. Every host gets what comes of it."""
    return from_each(lambda: decide() if is_leader() else None)[0]
