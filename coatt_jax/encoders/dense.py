"""The towers' linear layer. Its weight is [outputs, inputs], so a checkpoint loads as it is."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.devices.tuning import Kernel
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.weights import Tensors

FEW_ROWS = 64


@Kernel
def linear(rows: jax.Array, weight: jax.Array) -> jax.Array:
    return jnp.einsum("ri,oi->ro", rows, weight)


@linear.register("cpu")
def _linear(rows: jax.Array, weight: jax.Array) -> jax.Array:
    """XLA repacks a product's right side at every call, so a few rows go on that side."""
    if len(rows) > FEW_ROWS or weight.dtype != jnp.float32:
        return linear.plain(rows, weight)
    return jax.lax.optimization_barrier(linear.plain(weight, rows)).T


class Dense(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        initial = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        weight = self.param("weight", initial, (self.features, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        y = linear(x.reshape(-1, x.shape[-1]).astype(weight.dtype), weight) + bias[None]
        return y.reshape(*x.shape[:-1], -1)


def dense_params(tensors: Tensors, name: str) -> Params:
    """From a PyTorch linear layer, or from a convolution that embeds patches."""
    weight = np.moveaxis(tensors[f"{name}.weight"], 1, -1)
    return {"weight": weight.reshape(len(weight), -1), "bias": tensors[f"{name}.bias"]}
