"""ResNet v1.5 (He et al. 2016), up to its last map, with batch norm folded into the kernels."""

from collections.abc import Iterator
from typing import ClassVar

import flax.linen as nn
import jax
import numpy as np

from coatt_jax.encoders.base import Backbone, Params
from coatt_jax.encoders.convolution import Conv, conv_params
from coatt_jax.encoders.weights import Tensors
from coatt_jax.kernels.convolution import max_pool

# Blocks in each stage, and whether they are bottlenecks.
LAYOUTS = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.bottleneck:
            y = nn.relu(Conv(self.width, 1, name="conv0")(x)).astype(x.dtype)
            y = nn.relu(Conv(self.width, 3, self.stride, name="conv1")(y)).astype(x.dtype)
            y = Conv(4 * self.width, 1, name="conv2")(y)
        else:
            y = nn.relu(Conv(self.width, 3, self.stride, name="conv0")(x)).astype(x.dtype)
            y = Conv(self.width, 3, name="conv1")(y)
        skip = Conv(y.shape[-1], 1, self.stride, name="shortcut")(x) if x.shape != y.shape else x
        return nn.relu(skip + y).astype(x.dtype)


class ResNet(Backbone):
    depths: tuple[int, ...]
    bottleneck: bool
    timm_names: bool = True  # Otherwise the checkpoint's tensors are named as in transformers.
    spare: ClassVar[str] = r"(fc|classifier)\.|.*num_batches_tracked"

    @property
    def channels(self) -> int:
        return 2048 if self.bottleneck else 512

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = max_pool(nn.relu(Conv(64, 7, 2, name="stem")(x)).astype(x.dtype), 3)
        for stage, index, stride in self._blocks():
            x = Block(64 << stage, stride, self.bottleneck, name=f"block{stage}_{index}")(x)
        return x

    @nn.nowrap
    def convert(self, tensors: Tensors, grid: int) -> Params:
        def folded(timm_conv: str, timm_norm: str, layer: str, stride: int) -> Params:
            if self.timm_names:
                return _fold(tensors, timm_conv, timm_norm, stride)
            return _fold(tensors, f"{layer}.convolution", f"{layer}.normalization", stride)

        params = {"stem": folded("conv1", "bn1", "embedder.embedder", 2)}
        for stage, index, stride in self._blocks():
            timm, other = f"layer{stage + 1}.{index}", f"encoder.stages.{stage}.layers.{index}"
            block = params[f"block{stage}_{index}"] = {}
            for i, step in enumerate((1, stride, 1) if self.bottleneck else (stride, 1)):
                names = f"{timm}.conv{i + 1}", f"{timm}.bn{i + 1}", f"{other}.layer.{i}"
                block[f"conv{i}"] = folded(*names, step)
            if not index and (stage or self.bottleneck):
                names = f"{timm}.downsample.0", f"{timm}.downsample.1", f"{other}.shortcut"
                block["shortcut"] = folded(*names, stride)
        return params

    @nn.nowrap
    def _blocks(self) -> Iterator[tuple[int, int, int]]:
        """Each block's stage, its place in the stage and its stride."""
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                yield stage, index, 2 if stage and not index else 1


def _fold(tensors: Tensors, conv: str, norm: str, stride: int) -> Params:
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
    bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
    return conv_params(tensors[f"{conv}.weight"] * scale[:, None, None, None], bias, stride)
