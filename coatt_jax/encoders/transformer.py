"""The pre-norm transformer that SigLIP's towers and DINOv2 share, and the parts that BERT does.

Products run in the parameters' type. The residual stream, norms and softmax stay in float32.
"""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.encoders.base import Backbone, Params
from coatt_jax.encoders.dense import Dense, dense_params
from coatt_jax.encoders.weights import Tensors

PROJECTIONS = ("query", "key", "value", "out")


@dataclasses.dataclass(frozen=True)
class Sizes:
    width: int
    depth: int
    heads: int
    hidden: int
    epsilon: float
    tanh_gelu: bool


Step = Callable[[jax.Array], jax.Array]
# Applies one of a block's `STEPS`, each of which treats the positions of its input one by one.
Across = Callable[[str, Step, jax.Array], jax.Array]
STEPS = ("key", "value", "attend", "feed")


def everywhere(name: str, step: Step, x: jax.Array) -> jax.Array:
    return step(x)


class Attention(nn.Module):
    heads: int
    dense: type[Dense | nn.Dense] = Dense
    across: Across = everywhere

    @nn.compact
    def __call__(
        self, x: jax.Array, context: jax.Array, mask: jax.Array | None = None
    ) -> jax.Array:
        query, key, value, out = (self.dense(x.shape[-1], name=name) for name in PROJECTIONS)
        keys, values = self.across("key", key, context), self.across("value", value, context)

        def attend(x: jax.Array) -> jax.Array:
            split = (y.reshape(*y.shape[:2], self.heads, -1) for y in (query(x), keys, values))
            return out(_attend(*split, mask).reshape(x.shape))

        return self.across("attend", attend, x)


@jax.jit
def _attend(
    query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array | None
) -> jax.Array:
    """[batch, tokens, heads, features], and a mask of [batch, queries, keys]."""
    scores = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1)
    scores = scores.astype(jnp.float32) * query.shape[-1] ** -0.5
    weights = nn.softmax(scores if mask is None else jnp.where(mask[:, None], scores, -1e30))
    return (weights.astype(value.dtype) @ value.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)


def gelu(x: jax.Array, sizes: Sizes) -> jax.Array:
    x = x.astype(jnp.float32)
    return nn.gelu(x) if sizes.tanh_gelu else 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


class FeedForward(nn.Module):
    """The second half of a block, with its norm, but without its residual connection."""

    sizes: Sizes
    dense: type[Dense | nn.Dense] = Dense

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = nn.LayerNorm(self.sizes.epsilon, name="norm")(x)
        y = self.dense(self.sizes.hidden, name="up")(y)
        return self.dense(self.sizes.width, name="down")(gelu(y, self.sizes))


class Block(nn.Module):
    sizes: Sizes
    across: Across = everywhere

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = nn.LayerNorm(self.sizes.epsilon, name="norm")(x)
        x = x + Attention(self.sizes.heads, across=self.across, name="attention")(y, y)
        return x + self.across("feed", FeedForward(self.sizes, name="feed_forward"), x)


class Transformer(nn.Module):
    """Adds positions to [batch, tokens, width], then applies the blocks and the final norm."""

    sizes: Sizes

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.astype(jnp.float32) + self.param("positions", nn.initializers.normal(), x.shape[1:])
        for index in range(self.sizes.depth):
            x = Block(self.sizes, name=f"block{index}")(x)
            if not self.is_initializing():
                self.sow("layer_means", "tokens", x.mean(1))
        return nn.LayerNorm(self.sizes.epsilon, name="norm")(x)


class VisionTransformer(Backbone):
    """A backbone with one token for each patch."""

    sizes: Sizes
    patch_size: int

    @property
    def channels(self) -> int:
        return self.sizes.width

    @property
    def stride(self) -> int:
        return self.patch_size


def norm_params(tensors: Tensors, name: str) -> Params:
    return {"scale": tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}


def feed_forward_params(tensors: Tensors, layer: str, norm: str) -> Params:
    return {
        "norm": norm_params(tensors, f"{layer}.{norm}"),
        "up": dense_params(tensors, f"{layer}.mlp.fc1"),
        "down": dense_params(tensors, f"{layer}.mlp.fc2"),
    }


def block_params(tensors: Tensors, layer: str, norm: str, projections: Sequence[str]) -> Params:
    """`projections` names the query, key, value and output; the norms are `norm` 1 and 2."""
    names = zip(PROJECTIONS, projections, strict=True)
    return {
        "norm": norm_params(tensors, f"{layer}.{norm}1"),
        "attention": {ours: dense_params(tensors, f"{layer}.{theirs}") for ours, theirs in names},
        "feed_forward": feed_forward_params(tensors, layer, f"{norm}2"),
    }


def resize_positions(positions: np.ndarray, grid: int) -> np.ndarray:
    """Resamples [side², width] to [grid², width] by PyTorch's bicubic rule (Keys, a = -0.75)."""
    side = round(len(positions) ** 0.5)
    centres = (np.arange(grid)[:, None] + 0.5) * side / grid - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    matrix = np.einsum("gt,gts->gs", weights, np.eye(side)[taps.clip(0, side - 1)])
    rows = (matrix @ positions.reshape(side, -1)).reshape(grid, side, -1)
    return (matrix @ rows).reshape(grid * grid, -1).astype(np.float32)
