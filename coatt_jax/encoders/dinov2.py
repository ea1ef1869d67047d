"""DINOv2 (Oquab et al. 2023). Its features are the patch tokens, normed."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.encoders import transformer
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.dense import Dense, dense_params
from coatt_jax.encoders.patches import split_patches
from coatt_jax.encoders.transformer import Transformer
from coatt_jax.encoders.weights import Tensors

_PROJECTIONS = (
    "attention.attention.query",
    "attention.attention.key",
    "attention.attention.value",
    "attention.output.dense",
)


class Dinov2(transformer.VisionTransformer):
    patch_size: int = 14
    spare: ClassVar[str] = r"classifier\.|embeddings\.mask_token"

    @property
    def image_size(self) -> int:
        return 16 * self.stride

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = Dense(self.channels, name="embed")(split_patches(images, self.stride))
        # The class token is constant, so it is folded into the first position.
        tokens = jnp.pad(x.reshape(len(x), -1, self.channels), ((0, 0), (1, 0), (0, 0)))
        return Transformer(self.sizes, name="transformer")(tokens)[:, 1:].reshape(x.shape)

    @nn.nowrap
    def convert(self, tensors: Tensors, grid: int) -> Params:
        positions = tensors["embeddings.position_embeddings"][0]
        first = positions[:1] + tensors["embeddings.cls_token"][0]
        params: Params = {
            "positions": np.concatenate([first, transformer.resize_positions(positions[1:], grid)]),
            "norm": transformer.norm_params(tensors, "layernorm"),
        }
        for i in range(self.sizes.depth):
            layer = f"encoder.layer.{i}"
            block = transformer.block_params(tensors, layer, "norm", _PROJECTIONS)
            # Each branch's layer scale is folded into its last product.
            for n, last in ((1, block["attention"]["out"]), (2, block["feed_forward"]["down"])):
                scale = tensors[f"{layer}.layer_scale{n}.lambda1"]
                last.update(weight=last["weight"] * scale[:, None], bias=last["bias"] * scale)
            params[f"block{i}"] = block
        embed = dense_params(tensors, "embeddings.patch_embeddings.projection")
        return {"embed": embed, "transformer": params}
