"""From the compact layouts to one row for each question."""

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array, Int

from coatt_jax.devices.tuning import Kernel
from coatt_jax.kernels.sums import at_least_float32


def take(x: Array, flat_index: Array) -> Array:
    """Indexes the first two axes of `x` as one, with zeros for -1."""
    found = x.reshape(-1, *x.shape[2:]).at[flat_index].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(jnp.expand_dims(flat_index >= 0, range(2, x.ndim)), found, 0)


@Kernel
def unpack(x: Array, word_of_slot: Array, slot_of_word: Array) -> Array:
    return take(x, slot_of_word)


@unpack.register("cpu", "gpu")
@jax.custom_vjp
def _unpack(x: Array, word_of_slot: Array, slot_of_word: Array) -> Array:
    """Its gradient is the opposite gather, not a scatter."""
    return take(x, slot_of_word)


_unpack.defvjp(
    lambda *inputs: (_unpack(*inputs), inputs[1]),
    lambda word_of_slot, grad: (optimization_barrier(take(grad, word_of_slot)), None, None),
)


@Kernel
def share(table: Array, index: Int[Array, " batch"]) -> Array:
    """`table[index]` as a product, whose gradient adds up in float32 and in a fixed order."""
    chosen = jax.nn.one_hot(index, len(table), dtype=table.dtype)
    return jnp.tensordot(chosen, table, 1, precision="highest")


@share.register("cpu")
@jax.custom_vjp
def _share(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="clip")


def _share_gradient(saved: tuple[Array, Array], grad: Array) -> tuple[Array, None]:
    (table, index), wide = saved, at_least_float32(optimization_barrier(grad))
    return jax.ops.segment_sum(wide, index, len(table)).astype(grad.dtype), None


_share.defvjp(lambda *inputs: (_share(*inputs), inputs), _share_gradient)


@share.register("gpu")
@jax.custom_vjp
def _share_on_gpu(table: Array, index: Array) -> Array:
    """XLA fuses the gather into its consumers, so the copies of a row are never stored."""
    return _share.fun(table, index)


_share_on_gpu.defvjp(
    lambda *inputs: (_share_on_gpu(*inputs), inputs),
    lambda inputs, grad: (_sum_by_index(grad, inputs[1], len(inputs[0])), None),
)


@Kernel
def look_up(table: Array, tokens: Array) -> Array:
    """`table[tokens]`, with zeros for a token that is not below `len(table)`."""
    return table.at[tokens].get(mode="fill", fill_value=0)


@look_up.register("gpu")
@jax.custom_vjp
def _look_up(table: Array, tokens: Array) -> Array:
    return look_up.plain(table, tokens)


def _compute_look_up_gradient(inputs: tuple[Array, Array], grad: Array) -> tuple[Array, None]:
    """A one-hot product, with a row for each row of `table` or for each token, whichever are fewer.

    In the second case, each token's gradients are summed at its first occurrence, and the
    table's are gathered from there.
    """
    table, tokens = inputs[0], inputs[1].ravel()
    count, grad = len(tokens), grad.reshape(len(tokens), -1)
    if len(table) <= count:
        return _sum_by_index(grad, tokens, len(table)), None
    occurs = jnp.arange(len(table))[:, None] == tokens[None]
    first_occurrence = jnp.where(occurs, jnp.arange(count)[None], count).min(1)
    targets = first_occurrence.at[tokens].get(mode="fill", fill_value=count)
    return look_up.plain(_sum_by_index(grad, targets, count), first_occurrence), None


_look_up.defvjp(lambda *inputs: (_look_up(*inputs), inputs), _compute_look_up_gradient)


def _sum_by_index(rows: Array, index: Array, count: int) -> Array:
    """`segment_sum` as a one-hot product. A GPU's scatter adds atomically, in a varying order."""
    one_hot = jax.nn.one_hot(index, count, dtype=rows.dtype, axis=0)
    return (one_hot @ rows.reshape(len(rows), -1)).reshape(count, *rows.shape[1:])
