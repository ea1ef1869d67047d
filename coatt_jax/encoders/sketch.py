"""SigLIP's text vectors for about a third of the arithmetic.

A short text is padded to 64 positions, and the tower keeps its notes in some of the padding.
Those are computed, and the others interpolated. docs/reference/backbones.md has the method.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from coatt_jax.devices.tuning import compiled
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.interpolation import Interpolation, by_use
from coatt_jax.encoders.probing import Prober
from coatt_jax.encoders.siglip_text import subword_counts, text_tower, tokenize
from coatt_jax.encoders.text_tower import RunBlock, TextTower
from coatt_jax.encoders.transformer import STEPS
from coatt_jax.encoders.weights import Checkpoint

VERSION = 1  # Raise this with any change to the vectors, so that stored ones are not reused.
# For texts of so many subwords, the fewest positions to compute. Others are computed whole.
LIVE = {range(n, n + 1): live for n, live in enumerate((12, 12, 16, 20, 20, 20, 20), 1)}
LIVE |= {range(8, 10): 28, range(10, 13): 28}
# More are computed if the probes predict an error beyond this share of the vectors' variance.
TOLERANCE = 0.025


def sketch_texts(name: str, revision: str, texts: Sequence[str], precision: str) -> np.ndarray:
    """About `embed_texts`. A text's vector does not depend on the others."""
    return _sketcher(Checkpoint(name, revision), precision).embed(texts)


class Sketcher:
    def __init__(self, tower: TextTower) -> None:
        self._tower, self._prober = tower, Prober(tower)
        self._block = compiled(self._sketched, wide_vectors=False)
        self._runner = functools.cache(self._fit)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        tower, members = self._tower, dict[range | None, list[int]]()
        ids = tokenize(tower.checkpoint, texts, tower.length)
        for row, count in enumerate(subword_counts(tower.checkpoint, ids).tolist()):
            members.setdefault(next((each for each in LIVE if count in each), None), []).append(row)
        with ThreadPoolExecutor(1) as pool:  # It probes ahead.
            runners = zip(members.values(), pool.map(self._runner, members), strict=True)
            vectors = [tower.embed(ids[rows], run) for rows, run in runners]
        return np.concatenate(vectors)[np.concatenate(list(members.values())).argsort()]

    def _fit(self, subwords: range | None) -> RunBlock:
        """How to run a block on texts of that length."""
        tower = self._tower
        if subwords is None or 2 * LIVE[subwords] > tower.length:
            return tower.exact
        means, covariances, weights = self._prober.measure(subwords)
        orders, left = zip(*map(by_use, covariances, weights), strict=True)
        sizes = range(LIVE[subwords], tower.length * 2 // 3, 8)
        live = next((size for size in sizes if np.sum(left, 0)[size - 1] < TOLERANCE), None)
        if live is None:
            return tower.exact
        # Keys and values are cheap. Of the last block's output, one position is read.
        counts = [live * 3 // 2, live * 3 // 2, live, live] * tower.sizes.depth
        counts[-2:] = 1, 1
        chosen = (order[:count] for order, count in zip(orders, counts, strict=True))
        fitted = map(Interpolation.fit, means, covariances, chosen)
        plans = [{step: next(fitted) for step in STEPS} for _ in tower.blocks]
        plans = jax.device_put(plans, jax.local_devices()[0])
        return lambda index, x: self._block(tower.blocks[index], x, plans[index])

    def _sketched(self, params: Params, x: jax.Array, plan: dict[str, Interpolation]) -> jax.Array:
        return self._tower.block(params, x, lambda name, step, x: plan[name].apply(step, x))


@functools.lru_cache(1)
def _sketcher(checkpoint: Checkpoint, precision: str) -> Sketcher:
    return Sketcher(text_tower(checkpoint, precision))
