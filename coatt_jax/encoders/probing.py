"""What a few fixed texts show of the text tower: how its positions vary, and which ones matter."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.devices.tuning import compiled
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.siglip_text import TEMPLATES, subword_counts, tokenize
from coatt_jax.encoders.text_tower import TextTower
from coatt_jax.encoders.transformer import STEPS, Step

PROBES = (
    "thickened bronchioles with scattered dark cells as seen under a microscope at low power",
    "osteoporotic femur held by steel screws that shows new growth around the edges",
    "dog running behind two children who fly yellow kites on a windy beach",
    "wooden desk with a lamp and several books beside the window of an office",
)


class Findings(NamedTuple):
    """About the output of each step of each block, in order."""

    means: np.ndarray  # [steps, positions, width]
    covariances: np.ndarray  # [steps, positions, positions], summed over the width.
    weights: np.ndarray  # [steps, positions]: the share of the vectors' variance for a unit here.


class Prober:
    def __init__(self, tower: TextTower) -> None:
        self._tower, self._block = tower, compiled(self._watched, wide_vectors=False)

    def measure(self, subwords: range) -> Findings:
        """For texts of that many subwords."""
        ids, sizes = self._probes(subwords), self._tower.sizes
        nudges = [jnp.zeros((len(STEPS), *ids.shape, sizes.width))] * sizes.depth
        vectors, back, outputs = jax.vjp(functools.partial(self._watch, ids), nudges, has_aux=True)
        (slopes,) = back(np.random.default_rng(0).standard_normal(vectors.shape, np.float32))
        blocks = jax.device_get(list(map(_statistics, outputs, slopes)))
        means, covariances, weights = map(np.concatenate, zip(*blocks, strict=True))
        return Findings(means, covariances, weights / np.asarray(vectors).var(0).sum())

    def _probes(self, subwords: range) -> np.ndarray:
        """Cut to those lengths. Every other one has the answers' template, if there is room."""
        checkpoint, length = self._tower.checkpoint, self._tower.length
        empty, template = tokenize(checkpoint, ["", TEMPLATES[1].format("").strip()], length)
        fits = subword_counts(checkpoint, template[None])[0] < subwords[0]
        texts = [TEMPLATES[i % 2 if fits else 0].format(text) for i, text in enumerate(PROBES)]
        ids = tokenize(checkpoint, texts, length)
        for i, row in enumerate(ids):
            count = subwords[i * len(subwords) // len(ids)]
            row[count:] = empty[:-count]
        return ids

    def _watch(self, ids: np.ndarray, nudges: list[jax.Array]) -> tuple[jax.Array, list[jax.Array]]:
        """The texts' vectors and each block's steps' outputs, to which `nudges` are added."""
        outputs = []

        def run(index: int, x: jax.Array) -> jax.Array:
            x, seen = self._block(self._tower.blocks[index], x, nudges[index])
            outputs.append(seen)
            return x

        return self._tower.forward(ids, run), outputs

    def _watched(self, params: Params, x: jax.Array, nudges: jax.Array) -> tuple[jax.Array, ...]:
        seen = {}

        def across(name: str, step: Step, x: jax.Array) -> jax.Array:
            seen[name] = step(x) + nudges[STEPS.index(name)]
            return seen[name]

        return self._tower.block(params, x, across), jnp.stack([seen[name] for name in STEPS])


@jax.jit
def _statistics(outputs: jax.Array, slopes: jax.Array) -> tuple[jax.Array, ...]:
    """Both are [steps, probes, positions, width]."""
    centred = outputs - outputs.mean(1, keepdims=True)
    products = jnp.matmul(centred, centred.mT, precision="highest")
    return outputs.mean(1), products.mean(1), (slopes**2).mean((1, 3))
