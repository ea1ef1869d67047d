"""Matrix products, in the type of `x`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from coatt_jax.devices.tuning import Kernel
from coatt_jax.kernels.sums import total


@Kernel
def product(x: Float[Array, "*batch inputs"], w: Float[Array, "inputs features"]) -> Array:
    return x @ w.astype(x.dtype)


@product.register("cpu")
def _product(x: Array, w: Array) -> Array:
    """For one bfloat16 vector, XLA would first copy W to float32."""
    if x.size > len(w) or x.dtype != jnp.bfloat16:
        return product.plain(x, w)
    y = total(jnp.multiply, w.astype(x.dtype), x.reshape(-1, 1), axis=0)
    return y.astype(x.dtype).reshape(*x.shape[:-1], -1)


@Kernel
def affine(x: Array, w: Float[Array, "inputs features"], bias: Float[Array, " features"]) -> Array:
    return (product(x, w) + jax.lax.broadcast_to_rank(bias, x.ndim)).astype(x.dtype)


@affine.register("cpu")
@jax.custom_vjp
def _affine(x: Array, w: Array, bias: Array) -> Array:
    return product(x, w) + jax.lax.broadcast_to_rank(bias.astype(x.dtype), x.ndim)


def _affine_gradient(saved: tuple, grad: Array) -> tuple[Array, Array, Array]:
    """As the default, but `grad` is computed once for its three uses."""
    x, w, bias = saved
    rows = jax.lax.optimization_barrier(grad).reshape(-1, len(bias))
    d_x = jnp.einsum("ro,io->ri", rows, w.astype(x.dtype)).reshape(x.shape)
    d_w = jax.lax.dot_general(rows, x.reshape(-1, len(w)), (((0,), (0,)), ((), ()))).T
    return d_x, d_w.astype(w.dtype), rows.sum(0, dtype=bias.dtype)


_affine.defvjp(lambda *inputs: (_affine(*inputs), inputs), _affine_gradient)


@Kernel
def project_heads(
    x: Float[Array, "batch levels heads inputs"], w: Float[Array, "heads inputs head_width"]
) -> Float[Array, "batch levels features"]:
    """Each head's product, side by side."""
    return jnp.concatenate([x[:, :, head] @ w[head] for head in range(len(w))], -1)


@project_heads.register("gpu")
def _project_heads(x: Array, w: Array) -> Array:
    """One batched product, in place of a launch for each head."""
    return jnp.einsum("blhi,hio->blho", x, w).reshape(*x.shape[:2], -1)
