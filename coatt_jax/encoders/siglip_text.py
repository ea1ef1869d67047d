"""SigLIP's shared space: the head that pools an image's features, and the text tower.

An image and a text match with logit `exp(logit_scale) * cosine + logit_bias`.
"""

import functools
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.encoders import loading, transformer
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.dense import dense_params
from coatt_jax.encoders.siglip import Siglip, tower_sizes
from coatt_jax.encoders.text_tower import TextTower
from coatt_jax.encoders.transformer import Attention, FeedForward, Sizes
from coatt_jax.encoders.weights import CONFIG, TOKENIZER_CONFIG, Checkpoint
from coatt_jax.errors import UserError
from coatt_jax.vectors import unit

TEMPLATES = ("{}", "a photo of a {}")


class PoolingHead(nn.Module):
    """Features [batch, regions, width] to [batch, width], by attention from a learned probe."""

    sizes: Sizes

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        probe = self.param("probe", nn.initializers.normal(1), (1, 1, self.sizes.width))
        probes = jnp.repeat(probe, len(features), axis=0)
        pooled = Attention(self.sizes.heads, nn.Dense, name="attention")(probes, features)
        return (pooled + FeedForward(self.sizes, nn.Dense, name="feed_forward")(pooled))[:, 0]


class HeadWeights(NamedTuple):
    """`module.apply({"params": params}, features)` is transformers' `pooler_output`."""

    module: PoolingHead
    params: Params
    logit_scale: float
    logit_bias: float


def has_text_tower(backbones: Sequence[Checkpoint]) -> bool:
    return len(backbones) == 1 and isinstance(loading.build(backbones[0]), Siglip)


def head_weights(name: str, revision: str) -> HeadWeights:
    """The pooling head of a SigLIP checkpoint, as float32 NumPy arrays."""
    checkpoint = Checkpoint(name, revision)
    sizes = _sizes(checkpoint, "vision_config")
    tensors, head = checkpoint.tensors(), "vision_model.head"
    attention = {"out": dense_params(tensors, f"{head}.attention.out_proj")}
    weights = np.split(tensors[f"{head}.attention.in_proj_weight"], 3)
    biases = np.split(tensors[f"{head}.attention.in_proj_bias"], 3)
    for role, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True):
        attention[role] = {"weight": weight, "bias": bias}
    feed_forward = transformer.feed_forward_params(tensors, head, "layernorm")
    for layer in (*attention.values(), feed_forward["up"], feed_forward["down"]):
        layer["kernel"] = layer.pop("weight").T  # As `nn.Dense` has it.
    params = {
        "probe": tensors[f"{head}.probe"],
        "attention": attention,
        "feed_forward": feed_forward,
    }
    scale, shift = tensors["logit_scale"].item(), tensors["logit_bias"].item()
    return HeadWeights(PoolingHead(sizes), loading.cast(params, "float32"), scale, shift)


def embed_texts(name: str, revision: str, texts: Sequence[str], precision: str) -> np.ndarray:
    """float32 [texts, width], not scaled to unit length. A text is cut at 64 tokens."""
    tower = text_tower(Checkpoint(name, revision), precision)
    return tower.embed(tokenize(tower.checkpoint, texts, tower.length), tower.exact)


def embed_answers(
    answers: Sequence[str], embed: Callable[[list[str]], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors of each answer: the mean over the templates, and of its bare text."""
    texts = [each.format(answer.replace("_", " ")) for each in TEMPLATES for answer in answers]
    vectors = unit(embed(texts)).reshape(len(TEMPLATES), len(answers), -1)
    return unit(vectors.mean(0)), vectors[0]


def tokenize(checkpoint: Checkpoint, texts: Sequence[str], length: int) -> np.ndarray:
    """Ids [texts, length] of lower-cased text without punctuation, which SigLIP was trained on."""
    tokenizer = _tokenizer(checkpoint)
    padding = tokenizer.token_to_id(checkpoint.json(TOKENIZER_CONFIG)["pad_token"])
    ids = np.full((len(texts), length), padding, np.int32)
    unpunctuated = str.maketrans("", "", string.punctuation)
    for row, text in zip(ids, texts, strict=True):
        *words, end = tokenizer.encode(text.lower().translate(unpunctuated)).ids
        kept = [*words[: length - 1], end]
        row[: len(kept)] = kept
    return ids


def subword_counts(checkpoint: Checkpoint, ids: np.ndarray) -> np.ndarray:
    """Of each row that `tokenize` gave, without the end mark, which may be the same as padding."""
    (empty,) = tokenize(checkpoint, [""], ids.shape[1])
    return (ids != empty[-1]).sum(1) - (empty != empty[-1]).sum()


_tokenizer = functools.lru_cache(1)(Checkpoint.tokenizer)


@functools.lru_cache(1)
def text_tower(checkpoint: Checkpoint, precision: str) -> TextTower:
    return TextTower(checkpoint, _sizes(checkpoint, "text_config"), precision)


def _sizes(checkpoint: Checkpoint, tower: str) -> Sizes:
    config = {} if checkpoint == loading.PATCHES else checkpoint.json(CONFIG)
    if config.get("model_type") != "siglip":
        raise UserError(
            f"{checkpoint.name} is not a SigLIP checkpoint, so it cannot match images with text. "
            "Use --config.backbone=google/siglip-base-patch16-224."
        )
    return tower_sizes(config.get(tower, {}))
