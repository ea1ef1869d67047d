"""VGG (Simonyan and Zisserman 2015), up to its last pooling map."""

from typing import ClassVar

import flax.linen as nn
import jax

from coatt_jax.encoders.base import Backbone, Params
from coatt_jax.encoders.convolution import Conv, conv_params
from coatt_jax.encoders.weights import Tensors
from coatt_jax.kernels.convolution import max_pool

DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
WIDTHS = (64, 128, 256, 512, 512)


class VGG(Backbone):
    depths: tuple[int, ...]
    spare: ClassVar[str] = r"(pre_logits|head)\."
    channels = WIDTHS[-1]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for stage, (depth, width) in enumerate(zip(self.depths, WIDTHS, strict=True)):
            for layer in range(depth):
                x = nn.relu(Conv(width, 3, name=f"conv{stage}_{layer}")(x)).astype(x.dtype)
            x = max_pool(x, 2)
        return x

    @nn.nowrap
    def convert(self, tensors: Tensors, grid: int) -> Params:
        params: Params = {}
        for stage, depth in enumerate(self.depths):
            for layer in range(depth):
                name = f"features.{2 * len(params) + stage}"  # timm counts ReLUs and pools too.
                weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
                params[f"conv{stage}_{layer}"] = conv_params(weight, bias)
        return params
