"""SigLIP's pooling head, in the form in which `GroundedCoAtt` uses it."""

from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.devices.tuning import compiled_for_one_use
from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.encoders.siglip_text import HeadWeights, has_text_tower, head_weights
from coatt_jax.features.reader import Features
from coatt_jax.models.grounded.kernel_ridge import compute_photo_descriptors, split_features
from coatt_jax.models.grounded.pretrained import (
    GlobalPooling,
    apply_pooling_mlp,
    init_pretrained_variables,
    join_heads,
)
from coatt_jax.vectors import unit

PHOTOS_PER_BATCH = 16
QUERIES_PER_PHOTO, QUERY_WORDS = 12, 500  # The slope is fitted on queries of the commonest words.
RIDGE = 0.05  # Of the steps' mean variance.

Arrays = dict[str, Any]


def load_pooling_head(encoder: EncoderSpec, with_mlp: bool) -> Arrays:
    """SigLIP's pooling head, or mean pooling for any other backbone."""
    if not has_text_tower(encoder.backbones):
        plain = init_pretrained_variables(0, 0, encoder.channels)
        return {name: plain[name] for name in ("keys", "values", "out", "out_bias")}
    weights = head_weights(encoder.backbones[0].name, encoder.backbones[0].revision)
    head = fold_attention(weights) | (fold_feed_forward(weights) if with_mlp else {})
    return {name: np.array(x, np.float32, order="C") for name, x in head.items()}


def fold_attention(head: HeadWeights) -> Arrays:
    """The pooling head's attention, with its fixed query multiplied into the keys.

    The keys' bias moves all regions alike, and the values' bias passes through any average.
    """
    params, heads = head.params, head.module.sizes.heads
    query, key, value, out = (params["attention"][n] for n in ("query", "key", "value", "out"))
    channels = len(key["kernel"])
    probe = (params["probe"].ravel() @ query["kernel"] + query["bias"]).reshape(heads, -1)
    keys = np.einsum("chd,hd->ch", key["kernel"].reshape(channels, heads, -1), probe)
    return {
        "keys": keys / probe.shape[1] ** 0.5,
        "values": value["kernel"].reshape(channels, heads, -1).swapaxes(0, 1),
        "out": out["kernel"],
        "out_bias": value["bias"] @ out["kernel"] + out["bias"],
    }


def fold_feed_forward(head: HeadWeights) -> Arrays:
    """The rest of the pooling head, with its norm's scale and shift multiplied in."""
    norm, up, down = (head.params["feed_forward"][name] for name in ("norm", "up", "down"))
    return {
        "up": norm["scale"][:, None] * up["kernel"],
        "up_bias": norm["bias"] @ up["kernel"] + up["bias"],
        "down": down["kernel"],
        "down_bias": down["bias"],
    }


def compute_descriptors(
    features: Features, rows: np.ndarray, head: Arrays, layer_count: int
) -> np.ndarray:
    """[photos, 1 + `layer_count`, channels]: the kernel's input for each of `rows`."""

    def describe(x: jax.Array, head: Any, _: int) -> tuple[jax.Array, ...]:
        regions, layer_means = split_features(x, layer_count)
        return (compute_photo_descriptors(GlobalPooling.compute(regions, head), layer_means),)

    (descriptors,) = _map_over_photos(describe, features, rows, head)
    return descriptors.reshape(len(rows), 1 + layer_count, -1)


def compute_photo_statistics(
    features: Features, rows: np.ndarray, head: Arrays, layer_count: int, queries: np.ndarray | None
) -> Arrays:
    """The scale of the features and of the pooled vectors and, with word `queries`, the `slope`.

    The slope is a ridge regression on the changes in pooling when a word's query steers attention.
    """

    def measure(x: jax.Array, head: Any, batch_index: int) -> tuple[jax.Array, ...]:
        x = split_features(x, layer_count)[0]
        pooling = GlobalPooling.compute(x, head)
        statistics = pooling.pooled[:, 0], (x**2).mean((1, 2))
        if head.queries is None:
            return statistics
        count = len(x) * QUERIES_PER_PHOTO
        indices = (batch_index * count + jnp.arange(count)) % len(head.queries)
        scores = head.queries[indices].reshape(len(x), QUERIES_PER_PHOTO, -1) @ x.mT
        joined = join_heads(x, pooling.compute_attention(scores), head)
        steps = (joined - pooling.joined) @ head.out
        return *statistics, steps, apply_pooling_mlp(joined, head) - pooling.pooled

    queries = None if queries is None else queries[:QUERY_WORDS]
    pooled, squares, *steps = _map_over_photos(measure, features, rows, head | {"queries": queries})
    pooled = unit(pooled)
    statistics = {
        "feature_scale": max(squares.mean() ** 0.5, 1e-6),
        "centre": pooled.mean(0),
        "spread": max(pooled.std(0).mean(), 0.1 / pooled.shape[1] ** 0.5),
    }
    if not steps:
        return statistics
    before, after = (each.reshape(-1, each.shape[-1]) for each in steps)
    gram = before.T @ before
    gram += (RIDGE * gram.diagonal().mean() + 1e-6) * np.eye(len(gram), dtype=np.float32)
    correction = np.linalg.solve(gram, before.T @ (after - before))
    return statistics | {"slope": head["out"] + head["out"] @ correction}


def _map_over_photos(
    compute: Any, features: Features, rows: np.ndarray, head: Arrays
) -> list[np.ndarray]:
    """`compute` takes a batch in float32, the head and the batch's index."""

    @compiled_for_one_use
    def run(x: jax.Array, head: Arrays, batch_index: int) -> tuple[jax.Array, ...]:
        return compute(x.astype(np.float32), SimpleNamespace(**{"up": None, **head}), batch_index)

    batches = np.pad(rows, (0, -len(rows) % PHOTOS_PER_BATCH), constant_values=-1)
    weights = jax.device_put(head)
    outputs = [
        jax.device_get(run(features.read(batch), weights, index))
        for index, batch in enumerate(batches.reshape(-1, PHOTOS_PER_BATCH))
    ]
    return [np.concatenate(each)[: len(rows)] for each in zip(*outputs, strict=True)]
