"""The two passes over every question, item and channel: scoring the items, and summing them.

The CPU forms' gradients keep one array each, in the model's own precision. The GPU's keeps none.
"""

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array, Float, UInt32

from coatt_jax.devices.tuning import Kernel
from coatt_jax.kernels.masks import kept
from coatt_jax.kernels.sums import at_least_float32, total


@Kernel
def tanh_score(
    x: Float[Array, "batch items width"],
    guide: Float[Array, "batch #items width"],
    w: Float[Array, " width"],
    bits: UInt32[Array, "batch items packed"] | None,
) -> Float[Array, "batch items"]:
    """wᵀ dropout(tanh(x + guide)). `bits` is a packed mask; the caller rescales `w` for it."""
    return (_compute_hidden(x, guide, bits) * w[None, None]).sum(2)


def _compute_hidden(x: Array, guide: Array, bits: Array | None) -> Array:
    return kept(jnp.tanh(at_least_float32(x) + at_least_float32(guide)), bits)


@tanh_score.register("cpu")
@jax.custom_vjp
def _tanh_score(x: Array, guide: Array, w: Array, bits: Array | None) -> Array:
    if bits is None:
        return total(lambda x, guide, w: w * jnp.tanh(x + guide), x, guide, w[None, None], axis=2)
    return _score(x, guide, w, bits)[0]


def _score(x: Array, guide: Array, w: Array, bits: Array | None) -> tuple[Array, tuple]:
    hidden = optimization_barrier(_compute_hidden(x, guide, bits).astype(x.dtype))
    return total(jnp.multiply, hidden, w[None, None], axis=2), (hidden, guide, w, bits)


def _score_gradient(saved: tuple, grad: Array) -> tuple[Array, Array, Array, None]:
    (hidden, guide, w, bits), grad = saved, grad[..., None]
    slope = kept(1 - hidden.astype(w.dtype) ** 2, bits)
    d_x = optimization_barrier((grad * w[None, None] * slope).astype(hidden.dtype))
    d_guide = d_x if guide.shape == d_x.shape else d_x.sum(1, keepdims=True)
    return d_x, d_guide, total(jnp.multiply, hidden, grad, axis=1).sum(0), None


_tanh_score.defvjp(_score, _score_gradient)


@tanh_score.register("gpu")
@jax.custom_vjp
def _tanh_score_on_gpu(x: Array, guide: Array, w: Array, bits: Array | None) -> Array:
    return tanh_score.plain(x, guide, w, bits)


def _recompute_score_gradient(inputs: tuple, grad: Array) -> tuple[Array, Array, Array, None]:
    """The passes for `x` and `w` each recompute the tanh, which XLA would store in float32.

    Each adds its own opaque zero, so that they share nothing. `x` and `guide` stay outside the
    barriers, so that the gathers and slices which produce them are fused.
    """
    x, guide, w, bits = inputs
    copies = [(jnp.zeros((), w.dtype), bits)] * 2
    ((x_zero, x_bits), (w_zero, w_bits)), grad = optimization_barrier((copies, grad))
    _, pull_back = jax.vjp(lambda x: tanh_score.plain(x, guide + x_zero, w, x_bits), x)
    (d_x,) = optimization_barrier(pull_back(grad))
    d_guide = d_x if guide.shape == x.shape else d_x.sum(1, keepdims=True)
    hidden = _compute_hidden(x, guide + w_zero, w_bits)
    d_w = optimization_barrier((hidden * grad[..., None]).sum(1))
    return d_x, d_guide, d_w.sum(0), None


_tanh_score_on_gpu.defvjp(
    lambda *inputs: (_tanh_score_on_gpu(*inputs), inputs), _recompute_score_gradient
)


@Kernel
def weighted_sum(
    weights: Float[Array, "batch items"], x: Float[Array, "batch items width"]
) -> Float[Array, "batch width"]:
    """Σ weightsᵢ xᵢ, in the type of `x`."""
    return (weights[..., None] * x).sum(1).astype(x.dtype)


@weighted_sum.register("cpu")
@jax.custom_vjp
def _weighted_sum(weights: Array, x: Array) -> Array:
    return total(jnp.multiply, x, weights[..., None], axis=1).astype(x.dtype)


def _sum_gradient(saved: tuple, grad: Array) -> tuple[Array, Array]:
    (weights, x), grad = saved, grad[:, None]
    return total(jnp.multiply, x, grad, axis=2), (weights[..., None] * grad).astype(x.dtype)


_weighted_sum.defvjp(lambda *inputs: (_weighted_sum(*inputs), inputs), _sum_gradient)
