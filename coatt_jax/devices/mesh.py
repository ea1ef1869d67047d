"""Data parallelism: one axis over every device of every host."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from coatt_jax.devices.tuning import compiled

T = TypeVar("T")
AXIS = "data"
WHOLE, SPLIT = PartitionSpec(), PartitionSpec(AXIS)


def data_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    return Mesh(np.array(devices or jax.devices()), (AXIS,))


def get_platform(mesh: Mesh) -> str:
    """One of "cpu", "gpu" and "tpu"."""
    return mesh.devices.flat[0].platform


def local_positions(mesh: Mesh) -> list[int]:
    """Where this host's devices lie along the axis."""
    return [i for i, d in enumerate(mesh.devices.flat) if d.process_index == jax.process_index()]


def free_bytes(mesh: Mesh) -> int:
    """On the fullest of this host's devices. A CPU reports none."""
    memories = [device.memory_stats() or {} for device in mesh.local_devices]
    return min(each.get("bytes_limit", 0) - each.get("bytes_in_use", 0) for each in memories)


def working_bytes(step: Any, *arguments: Any) -> float:
    """What a device needs for a jitted `step` beside its arguments, by the compiler's own plan."""
    try:
        plan = step.lower(*arguments).compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:  # A TPU's compiler refuses what cannot fit.
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return math.inf
    results = plan.output_size_in_bytes - plan.alias_size_in_bytes
    return plan.temp_size_in_bytes + plan.generated_code_size_in_bytes + results


def _assemble(mesh: Mesh, spec: PartitionSpec, parts: Sequence[T]) -> T:
    """Global arrays from one tree for each of this host's devices, sent by one `device_put`."""
    sharding = NamedSharding(mesh, spec)

    def join(*shards: jax.Array) -> jax.Array:
        shape = shards[0].shape
        shape = shape if spec == WHOLE else (mesh.size * shape[0], *shape[1:])
        return jax.make_array_from_single_device_arrays(shape, sharding, list(shards))

    devices = mesh.devices[local_positions(mesh)]
    return jax.tree.map(join, *jax.device_put(list(parts), list(devices)))


def distribute(mesh: Mesh, parts: Sequence[T]) -> T:
    """Global arrays, split on their first axis, from one tree for each of this host's devices."""
    return _assemble(mesh, SPLIT, parts)


def replicate(mesh: Mesh, tree: T) -> T:
    """A copy on every device, of host arrays that are the same on all hosts."""
    return _assemble(mesh, WHOLE, [jax.tree.map(np.array, tree) for _ in local_positions(mesh)])


def to_host(tree: T) -> T:
    """A copy in host memory of replicated arrays, which outlives their donation."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0)), tree)


def on_each_device(step: Callable[..., Any], mesh: Mesh, *, donate: bool = False) -> Any:
    """Compiles `step(replicated, batch, store, *more_replicated)`.

    Its results must be the same on all devices.
    """

    def run_step(*arguments: Any) -> Any:
        specs = (WHOLE, SPLIT, SPLIT, *[WHOLE] * (len(arguments) - 3))
        mapped = jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=WHOLE, check_vma=False)
        return mapped(*arguments)

    return compiled(run_step, platform=get_platform(mesh), donate_argnums=0 if donate else ())
