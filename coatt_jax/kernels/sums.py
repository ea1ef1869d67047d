"""Sums along an axis of a large array, in a form that XLA compiles well for a CPU.

Left to itself, it copies the array to float32, or fuses the sum with its neighbours into a loop
that repeats work. It is good at adding slices element by element, so most of the sum is that.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array

MAX_SLICES = 8


def at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def total(term: Callable[..., Array], x: Array, *others: Array, axis: int) -> Array:
    """`term(x, *others).sum(axis)` in at least float32. `others` have the rank of `x`."""
    count = max(n for n in range(1, MAX_SLICES + 1) if x.shape[axis] % n == 0)
    slices = [
        jnp.split(array, count, axis) if array.shape[axis] > 1 else [array] * count
        for array in optimization_barrier((x, *others))
    ]
    partial = sum(term(*map(at_least_float32, each)) for each in zip(*slices, strict=True))
    return optimization_barrier(jnp.sum(optimization_barrier(partial), axis))
