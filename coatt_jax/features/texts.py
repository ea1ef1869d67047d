"""What the text towers make of each text, computed once and kept in the local cache."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from coatt_jax.encoders import sketch
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.encoders.siglip_text import embed_texts
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.hashes import RememberedArrays, digest
from coatt_jax.storage import local_cache

_log = logging.getLogger(__name__)


def stored_embeddings(
    texts: Sequence[str],
    backbone: Checkpoint,
    precision: str,
    cache_dir: str,
    check_stop: Callable[[], None],
) -> np.ndarray:
    """SigLIP's [texts, width]. A CPU sketches them; an accelerator is sooner done without that."""
    tower, method = embed_texts, precision
    if jax.default_backend() == "cpu":
        tower, method = sketch.sketch_texts, f"{precision} sketch {sketch.VERSION}"

    def embed(batch: list[str]) -> np.ndarray:
        return tower(backbone.name, backbone.revision, batch, precision)

    texts = [text.replace("_", " ") for text in texts]
    return np.stack(_stored(texts, embed, backbone, method, cache_dir, check_stop))


def stored_readings(
    questions: Sequence[Sequence[str]],
    encoder: TextEncoder,
    cache_dir: str,
    check_stop: Callable[[], None],
) -> list[np.ndarray]:
    """[words, width] for each question."""

    def read(batch: list[str]) -> list[np.ndarray]:
        return encoder.read([text.split(" ") for text in batch])

    texts, method = list(map(" ".join, questions)), f"{encoder.precision} windows"
    return _stored(texts, read, encoder.checkpoint, method, cache_dir, check_stop)


def _stored(
    texts: list[str],
    compute: Callable[[list[str]], Any],
    tower: Checkpoint,
    method: str,
    cache_dir: str,
    check_stop: Callable[[], None],
) -> list[np.ndarray]:
    """Every host calls `check_stop` equally often, whatever its cache holds."""
    identity = digest(f"{tower.revision} {method}".encode(), 16)
    memory = RememberedArrays(local_cache(cache_dir) / "texts" / identity)
    stored = memory.recall(distinct := dict.fromkeys(texts))
    if lacking := [text for text in distinct if text not in stored]:
        _log.info("Reading %d texts with %s", len(lacking), tower.name)
    for start in range(0, len(distinct), memory.PER_FILE):
        check_stop()
        if batch := lacking[start : start + memory.PER_FILE]:
            memory.remember(new := dict(zip(batch, compute(batch), strict=True)))
            stored |= new
    return [stored[text] for text in texts]
