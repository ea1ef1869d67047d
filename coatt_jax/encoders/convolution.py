"""The convolution that VGG and ResNet share."""

import flax.linen as nn
import jax
import numpy as np

from coatt_jax.devices.tuning import kernel_platform
from coatt_jax.encoders.base import Params
from coatt_jax.kernels import winograd
from coatt_jax.kernels.convolution import add_bias, convolve


class Conv(nn.Module):
    """A square convolution with a bias, padded by half its size as in PyTorch."""

    features: int
    size: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        x = x.astype(bias.dtype)
        if self.has_variable("params", "winograd"):
            return winograd.convolve(x, self.get_variable("params", "winograd")) + bias
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        return add_bias(convolve(x, kernel, self.stride), bias)


def conv_params(weight: np.ndarray, bias: np.ndarray, stride: int = 1) -> Params:
    """From PyTorch's [out, in, height, width], for the plain or the tuned convolution."""
    kernel = weight.transpose(2, 3, 1, 0)
    size, _, inputs, _ = kernel.shape
    if kernel_platform.value == "cpu" and size == 3 and stride == 1 and inputs > 3:
        return {"winograd": winograd.transform_kernel(kernel), "bias": bias}
    return {"kernel": kernel, "bias": bias}
