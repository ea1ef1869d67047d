"""Dropout masks, packed 32 elements to a word."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt32

from coatt_jax.devices.tuning import Kernel

WORD_BITS = 32


@Kernel
def keep_bits(key: Array, shape: tuple[int, ...], rate: float) -> UInt32[Array, "..."]:
    """A mask with each element set with probability 1 - rate.

    Drawing a float for each element costs more than the matrix products around it. Here each
    binary digit of the probability, up to 16, costs one random bit, so a rate of 0.5 costs one.
    """
    words = (*shape[:-1], -(-shape[-1] // WORD_BITS))
    digits = f"{min(round((1 - rate) * 2**16), 2**16 - 1):016b}".rstrip("0")
    draws = jax.random.bits(key, (len(digits), *words), jnp.uint32)
    bits = draws[-1]
    for place in reversed(range(len(digits) - 1)):  # p becomes (digit + p) / 2.
        bits = bits | draws[place] if digits[place] == "1" else bits & draws[place]
    return bits


@keep_bits.register("gpu")
def _keep_bits(key: Array, shape: tuple[int, ...], rate: float) -> Array:
    """Without the barrier, XLA derives each of the key's two words in a kernel of its own."""
    return keep_bits.plain(jax.lax.optimization_barrier(key), shape, rate)


def kept(x: Array, bits: Array | None) -> Array:
    """`x` with zeros where its mask, if it has one, is not set."""
    if bits is None:
        return x
    shifts = jax.lax.broadcast_to_rank(jnp.arange(WORD_BITS, dtype=jnp.uint32), bits.ndim + 1)
    mask = ((bits[..., None] >> shifts) & 1).reshape(*bits.shape[:-1], -1)
    return jnp.where(mask[..., : x.shape[-1]] != 0, x, 0)


def apply_dropout(x: Array, bits: Array | None, rate: float) -> Array:
    """Inverted dropout under the mask `bits`, which is None for a `rate` of 0."""
    return x if bits is None else kept(x / (1 - rate), bits)
