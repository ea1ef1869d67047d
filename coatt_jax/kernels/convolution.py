"""The parts of a convolutional network. Only feature extraction uses the CPU and GPU forms."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from coatt_jax.devices.tuning import Kernel
from coatt_jax.kernels.sums import at_least_float32


@Kernel
def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Padded by half the kernel's size, as in PyTorch."""
    padding = [(len(kernel) // 2, len(kernel) // 2)] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@convolve.register("cpu")
@functools.partial(jax.jit, static_argnums=2)  # Layers of one shape are traced once.
def _convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """XLA's convolution runs at half the speed of its matrix product."""
    windows = _windows(x, len(kernel), stride, functools.partial(jnp.concatenate, axis=-1))
    flat = windows.reshape(-1, windows.shape[-1]) @ kernel.reshape(windows.shape[-1], -1)
    return flat.reshape(*windows.shape[:-1], -1)


@Kernel
def add_bias(x: jax.Array, bias: jax.Array) -> jax.Array:
    """In at least float32, so that a sum and a ReLU can follow before it is rounded again."""
    return at_least_float32(x) + bias


@add_bias.register("gpu")
def _add_bias(x: jax.Array, bias: jax.Array) -> jax.Array:
    """In the type of `x`, so that cuDNN fuses the bias, sum and ReLU into the convolution."""
    return x + bias


@Kernel
def max_pool(x: jax.Array, size: int) -> jax.Array:
    """Halves a map that holds no negative number."""
    return nn.max_pool(x, (size, size), (2, 2), [((size - 1) // 2,) * 2] * 2)


@max_pool.register("cpu")
def _max_pool(x: jax.Array, size: int) -> jax.Array:
    """Such floats are ordered as their bits are, and XLA's code for bfloat16 maxima is slow."""
    bits = jax.lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    highest = _windows(bits, size, 2, functools.partial(functools.reduce, jnp.maximum))
    return jax.lax.bitcast_convert_type(highest, x.dtype)


def _windows(x: jax.Array, size: int, stride: int, join: Callable[[list], jax.Array]) -> jax.Array:
    """Joins what lies under each position of a sliding window: along a row, then down the rows."""
    pad = (size - 1) // 2
    x = jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    for axis in (2, 1):
        if size > 1:  # Or each position would compute `x` again.
            x = jax.lax.optimization_barrier(x)
        span = x.shape[axis] - size + 1
        x = join([jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)])
    return x
