"""Features that stay in the devices' memory.

Each of n devices holds one n-th of every image. So whichever images a batch has, each device owes
every other the same amount, and a single `all_to_all` moves each row once.
"""

import functools
import math
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from tqdm import tqdm

from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import AXIS, SPLIT, distribute, local_positions
from coatt_jax.features.reader import Features

UPLOAD_BYTES = 256 << 20


@flax.struct.dataclass
class Resident:
    """The first images of a feature store."""

    slices: Any  # On each device: [images, its part of the regions × channels].
    shape: tuple[int, ...] = flax.struct.field(pytree_node=False)  # Of one image.

    @classmethod
    def outline(cls, features: Features, images: int, mesh: Any) -> "Resident":
        """Without its content, for compiling."""
        shape, sharding = features.shape[1:], NamedSharding(mesh, SPLIT)
        size = mesh.size * images, math.ceil(math.prod(shape) / mesh.size)
        return cls(jax.ShapeDtypeStruct(size, jnp.bfloat16, sharding=sharding), shape)

    @classmethod
    def upload(cls, features: Features, images: int, mesh: Mesh) -> "Resident":
        """Goes piece by piece, so that host memory stays small. A host reads only its own rows."""
        outline, positions = cls.outline(features, images, mesh).slices, local_positions(mesh)
        order = features.in_stored_order(np.arange(images, dtype=np.int32))
        pieces = math.ceil(images / mesh.size / max(1, UPLOAD_BYTES // features.row_bytes))
        order = np.pad(order, (0, -images % (mesh.size * pieces)), constant_values=-1)
        mine = order.reshape(mesh.size, pieces, -1)[positions]
        hosts.from_each(lambda: features.stage(mine[mine >= 0]))

        zeros = functools.partial(jnp.zeros, outline.shape, outline.dtype)
        slices = jax.jit(zeros, out_shardings=outline.sharding)()
        write = jax.shard_map(_write, mesh=mesh, in_specs=SPLIT, out_specs=SPLIT, check_vma=False)
        write = jax.jit(write, donate_argnums=0)
        for piece in tqdm(range(pieces), "Loading features", delay=2, leave=False):
            parts = [(rows, features.read(rows)) for rows in mine[:, piece]]
            slices = write(slices, *distribute(mesh, parts)).block_until_ready()
        return cls(slices, features.shape[1:])

    def take(self, rows: jax.Array) -> jax.Array:
        """Inside a per-device step: the features of this device's `rows`. -1 gives zeros."""
        wanted = jax.lax.all_gather(rows, AXIS)
        owed = self.slices.at[wanted].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        whole = jax.lax.all_to_all(owed, AXIS, 0, 0).swapaxes(0, 1).reshape(len(rows), -1)
        return whole[:, : math.prod(self.shape)].reshape(len(rows), *self.shape)


def _write(slices: jax.Array, rows: jax.Array, features: jax.Array) -> jax.Array:
    """The reverse of `take`: every device gets its part of the images that this one has read."""
    devices, flat = jax.lax.axis_size(AXIS), features.reshape(len(rows), -1)
    flat = jnp.pad(flat, ((0, 0), (0, -flat.shape[1] % devices)))
    parts = jax.lax.all_to_all(flat.reshape(len(rows), devices, -1).swapaxes(0, 1), AXIS, 0, 0)
    places = slices.at[jax.lax.all_gather(rows, AXIS)]
    return places.set(parts, mode="drop", wrap_negative_indices=False)
