"""What an image-text backbone already knows, and how regions are pooled and placed with it.

Further axes: `heads` of the backbone's pooling attention, `codes` of a shortened text embedding,
and the `known` words, which are the commonest. A `head` is a `Pretrained`, or its part that pools.
"""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from coatt_jax.kernels.products import project_heads
from coatt_jax.kernels.sums import at_least_float32

# Down, right and blur, in fourteenths of the image: at a thing, below, above, right and left of it.
NEIGHBOURHOODS = ((0, 0, 1.2), (3, 0, 2.0), (-3, 0, 2.0), (0, 4, 2.0), (0, -4, 2.0))
WAVES = 3
CODES = 256
# The large arrays that are only ever used in the type of the products.
MULTIPLIED = ("values", "out", "up", "down", "slope", "answer_meanings")


class Pretrained(NamedTuple):
    """The frozen `pretrained` collection."""

    keys: Float[Array, "channels heads"]
    values: Float[Array, "heads channels head_width"]
    out: Float[Array, "channels channels"]
    out_bias: Float[Array, " channels"]
    feature_scale: Float[Array, ""]  # The root mean square of the training photos' features.
    centre: Float[Array, " channels"]  # The mean and the deviation of their pooled vectors.
    spread: Float[Array, ""]
    word_queries: Float[Array, "known channels"]  # Times a region: how well the two match.
    word_codes: Float[Array, "known codes"]
    word_meanings: Float[Array, "known codes"]  # Times `answer_meanings`: a cosine.
    answer_meanings: Float[Array, "answers codes"]
    answer_embeddings: Float[Array, "answers channels"]
    answer_codes: Float[Array, "answers codes"]
    answer_words: Int[Array, "answers parts"]  # Word ids, padded with zeros.
    log_counts: Float[Array, " answers"]
    # The rest come with a text encoder. A model without them is the same with these terms at zero.
    text_centre: Float[Array, " text"] | None = None
    text_scale: Float[Array, ""] | None = None
    up: Float[Array, "channels hidden"] | None = None  # The feed-forward part of the pooling head.
    up_bias: Float[Array, " hidden"] | None = None
    down: Float[Array, "hidden channels"] | None = None
    down_bias: Float[Array, " channels"] | None = None
    # A least-squares linearisation of `apply_pooling_mlp` around a photo's pooled vector.
    slope: Float[Array, "channels channels"] | None = None
    word_embeddings: Float[Array, "known channels"] | None = None  # Only for evidence maps.


def init_pretrained_variables(words: int, answers: int, channels: int) -> dict[str, np.ndarray]:
    """What `init` gives: regions are pooled by a plain mean, and no text has a meaning."""
    codes, identity = min(CODES, channels), np.eye(channels, dtype=np.float32)
    zeros = {
        "keys": (channels, 1),
        **dict.fromkeys(("out_bias", "centre"), (channels,)),
        "word_queries": (words, channels),
        **dict.fromkeys(("word_codes", "word_meanings"), (words, codes)),
        **dict.fromkeys(("answer_codes", "answer_meanings"), (answers, codes)),
        "answer_embeddings": (answers, channels),
        "log_counts": (answers,),
    }
    arrays = {name: np.zeros(shape, np.float32) for name, shape in zeros.items()}
    arrays |= dict.fromkeys(("feature_scale", "spread"), np.ones((), np.float32))
    parts = np.zeros((answers, 1), np.int32)
    return arrays | {"values": identity[None], "out": identity, "answer_words": parts}


def unit(x: Float[Array, "*batch channels"]) -> Float[Array, "*batch channels"]:
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-9)


def join_heads(
    features: Float[Array, "batch regions channels"],
    weights: Float[Array, "batch levels heads regions"],
    head: Any,
) -> Float[Array, "batch levels channels"]:
    """The heads' values, side by side. Regions are averaged first, so none is ever projected."""
    (batch, levels, heads, regions), dtype = weights.shape, features.dtype
    means = weights.reshape(batch, -1, regions).astype(dtype) @ features
    return project_heads(means.reshape(batch, levels, heads, -1), head.values.astype(dtype))


def apply_pooling_mlp(
    joined: Float[Array, "batch levels channels"], head: Any
) -> Float[Array, "batch levels channels"]:
    """The rest of the pooling head, which ends in the space of the text embeddings."""
    dtype = joined.dtype
    pooled = joined @ head.out.astype(dtype) + head.out_bias[None, None]
    if head.up is None:
        return pooled
    hidden = nn.standardize(pooled, epsilon=1e-6).astype(dtype) @ head.up.astype(dtype)
    hidden = nn.gelu(hidden + head.up_bias[None, None]).astype(dtype)
    return pooled + hidden @ head.down.astype(dtype) + head.down_bias[None, None]


class GlobalPooling(NamedTuple):
    """Each photo as the backbone pools it when there is no question."""

    salience: Float[Array, "images heads regions"]  # Each head's logits.
    joined: Float[Array, "images 1 channels"]
    pooled: Float[Array, "images 1 channels"]

    @classmethod
    def compute(cls, features: Array, head: Any) -> "GlobalPooling":
        salience = at_least_float32(features @ head.keys.astype(features.dtype)).swapaxes(1, 2)
        joined = join_heads(features, nn.softmax(salience)[:, None], head)
        return cls(salience, joined, apply_pooling_mlp(joined, head))

    def compute_attention(self, scores: Array) -> Array:
        """Each head's attention, with [images, levels, regions] added to its logits."""
        return nn.softmax(self.salience[:, None] + scores[:, :, None])

    def approximate_pooled(self, joined: Array, head: Any) -> Array:
        """About `apply_pooling_mlp(joined)`, for a ninth of its arithmetic."""
        if head.slope is None:
            return apply_pooling_mlp(joined, head)
        return self.pooled + (joined - self.joined) @ head.slope.astype(joined.dtype)


def compute_patch_embeddings(
    features: Float[Array, "regions channels"], head: Pretrained
) -> Float[Array, "regions channels"]:
    """What the pooling head makes of each region when it sees no other."""
    pooling = jnp.ones((len(features), 1, len(head.values), 1))
    return unit(apply_pooling_mlp(join_heads(features[:, None], pooling, head), head))[:, 0]


def compute_spatial_bias(
    match: Float[Array, "batch regions"],
) -> Float[Array, "batch places regions"]:
    """Maps to steer attention by: slow waves over the image, and the surroundings of `match`."""
    batch, regions = match.shape
    side = math.isqrt(regions)
    centres = (np.arange(side, dtype=np.float32) + 0.5) / side
    waves = np.cos(np.pi * np.arange(WAVES, dtype=np.float32)[:, None] * centres[None])
    absolute = np.kron(waves, waves)[1:]

    def moved(by: int, blur: float) -> np.ndarray:
        distance = 14 * (centres[None] - centres[:, None]) - by
        return np.exp(-0.5 * (distance / blur) ** 2) * 14 / (blur * math.sqrt(math.tau))

    rows = np.stack([moved(down, blur) for down, _, blur in NEIGHBOURHOODS])
    columns = np.stack([moved(right, blur) for _, right, blur in NEIGHBOURHOODS])
    found = nn.softmax(1.5 * match).reshape(batch, side, side)
    density = jnp.einsum("byx,kyv,kxu->bkvu", found, rows, columns).reshape(batch, -1, regions)
    everywhere = jnp.broadcast_to(absolute, (batch, *absolute.shape))
    return jnp.concatenate([everywhere, jnp.log(density + 0.1)], axis=1)
