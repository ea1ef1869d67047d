"""A recurrent layer: hₜ, cₜ = cell(xₜ + hₜ₋₁ W_h, cₜ₋₁), with time first."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from coatt_jax.devices.tuning import Kernel
from coatt_jax.kernels.products import product
from coatt_jax.kernels.sums import at_least_float32

Cell = Callable[[Array, Array], tuple[Array, Array]]


@Kernel
def recur(cell: Cell, inputs: Array, w_h: Array, continues: Array) -> Array:
    """Each hₜ. The state starts from zero wherever `continues` is false. c is float32."""

    def step(state: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple, Array]:
        x, keep = now
        h, c = (jnp.where(keep, part, 0) for part in state)
        h, c = cell(x.astype(c.dtype) + product(h, w_h), c)
        return (h.astype(x.dtype), c), h.astype(x.dtype)

    zeros = jnp.zeros_like(inputs[0, :, : len(w_h)])
    return jax.lax.scan(step, (zeros, at_least_float32(zeros)), (inputs, continues))[1]


@recur.register("cpu")
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(cell: Cell, inputs: Array, w_h: Array, continues: Array) -> Array:
    def alone(gates: Array, c: Array) -> tuple[Array, Array]:
        """Fused with the scan's slicing, the gates would be computed without vectors."""
        return cell(jax.lax.optimization_barrier(gates), c)

    return recur.plain(alone, inputs, w_h.astype(inputs.dtype), continues)


def _forward(cell: Cell, inputs: Array, w_h: Array, continues: Array) -> tuple[Array, tuple]:
    states, pull_back = jax.vjp(lambda x: _recur.fun(cell, x, w_h, continues), inputs)
    return states, (pull_back, states, w_h, continues)


def _backward(cell: Cell, saved: tuple, grad: Array) -> tuple[Array, Array, None]:
    """W_h's gradient is one product after the loop, not a sum of small ones inside it."""
    pull_back, states, w_h, continues = saved
    (d_inputs,) = pull_back(grad)
    previous = jnp.where(continues, jnp.pad(states[:-1], ((1, 0), (0, 0), (0, 0))), 0)
    return d_inputs, jnp.einsum("trd,trg->dg", previous, d_inputs).astype(w_h.dtype), None


_recur.defvjp(_forward, _backward)
