"""SigLIP's image tower (Zhai et al. 2023). Its features are the patch tokens, normed."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np

from coatt_jax.encoders import transformer
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.dense import Dense, dense_params
from coatt_jax.encoders.patches import split_patches
from coatt_jax.encoders.transformer import Sizes, Transformer
from coatt_jax.encoders.weights import Tensors


class Siglip(transformer.VisionTransformer):
    patch_size: int = 16
    trained_size: int = 224
    spare: ClassVar[str] = r"text_model\.|vision_model\.head\.|logit_|.*position_ids"

    @property
    def image_size(self) -> int:
        return self.trained_size // self.stride * self.stride

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = Dense(self.channels, name="embed")(split_patches(images, self.stride))
        tokens = x.reshape(len(x), -1, self.channels)
        return Transformer(self.sizes, name="transformer")(tokens).reshape(x.shape)

    @nn.nowrap
    def convert(self, tensors: Tensors, grid: int) -> Params:
        positions = tensors["vision_model.embeddings.position_embedding.weight"]
        positions = transformer.resize_positions(positions, grid)
        return {
            "embed": dense_params(tensors, "vision_model.embeddings.patch_embedding"),
            "transformer": tower_params(
                tensors, "vision_model", "post_layernorm", self.sizes.depth, positions
            ),
        }


def tower_sizes(config: dict[str, Any]) -> Sizes:
    """From one tower's config, which leaves out whatever equals the base model's value."""
    return Sizes(
        width=config.get("hidden_size", 768),
        depth=config.get("num_hidden_layers", 12),
        heads=config.get("num_attention_heads", 12),
        hidden=config.get("intermediate_size", 3072),
        epsilon=config.get("layer_norm_eps", 1e-6),
        tanh_gelu=True,
    )


def tower_params(
    tensors: Tensors, tower: str, final_norm: str, depth: int, positions: np.ndarray
) -> Params:
    projections = [f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
    params = {
        "positions": positions,
        "norm": transformer.norm_params(tensors, f"{tower}.{final_norm}"),
    }
    for i in range(depth):
        layer = f"{tower}.encoder.layers.{i}"
        params[f"block{i}"] = transformer.block_params(tensors, layer, "layer_norm", projections)
    return params
