"""Where a photo supports an answer. docs/reference/evidence.md has the method."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from PIL import Image

from coatt_jax.devices.precision import products_in
from coatt_jax.devices.tuning import compiled
from coatt_jax.models.grounded.pretrained import Pretrained, compute_patch_embeddings
from coatt_jax.vectors import dots

# An answer is set against its rivals: the same distribution, flattened by this power. So what all
# likely answers share, as yes and no or the numbers share nearly all, points nowhere.
RIVALS = 0.25
# A colour or a count cannot be found without its thing, which the question names.
NAMED = 2.0
# SigLIP copies the main thing into blank regions, such as the sky around a plane. A region counts
# half if it has this share of the photo's mean detail.
BLANK = 0.5


class Regions(NamedTuple):
    vectors: np.ndarray  # [regions, channels], in the space of the texts.
    weights: np.ndarray  # [regions], near 0 for a blank one.


class Pointer:
    """Matches each region, in the model's own space of texts, with what it said and looked for."""

    def __init__(self, pretrained: dict[str, Any], precision: str) -> None:
        self._known, self._precision = Pretrained(**pretrained), precision
        self.answers = np.asarray(self._known.answer_embeddings)
        self._words = np.asarray(self._known.word_embeddings)
        self._lone = compiled(lambda known, x: compute_patch_embeddings(x.astype(precision), known))

    @classmethod
    def of(cls, variables: dict[str, Any], precision: str) -> "Pointer | None":
        """None for a model whose backbone shares no space with texts."""
        known = variables.get("pretrained", {})
        return cls(known, precision) if "word_embeddings" in known else None

    def regions(self, features: np.ndarray, photo: np.ndarray | None = None) -> Regions:
        """Without the `photo`'s pixels, no region is taken for blank."""
        with products_in(self._precision):
            vectors = jax.device_get(self._lone(self._known, features))
        side = math.isqrt(len(features))
        detail = np.ones(len(features)) if photo is None else _detail(photo, side).ravel() + 1e-6
        return Regions(vectors, detail / (detail + BLANK * detail.mean()))

    def point(
        self,
        regions: Regions,
        answers: np.ndarray,
        shares: np.ndarray,
        ids: list[int],
        emphasis: np.ndarray,
    ) -> np.ndarray:
        """A map that sums to 1. `shares` are the probabilities of the embedded `answers`."""
        rivals = shares**RIVALS
        said = dots(np.float32([shares - rivals / rivals.sum()]), answers.T)[0]
        common = np.flatnonzero(np.less(ids, len(self._words)))
        named = emphasis[common] @ self._words[np.take(ids, common)]
        match = regions.vectors @ (said + NAMED * named)
        return _peaks((match - np.quantile(match, 0.25)) * regions.weights)


def _detail(photo: np.ndarray, side: int) -> np.ndarray:
    """The mean change of brightness between neighbouring pixels, in each region."""
    grey = photo.mean(-1, np.float32)
    changes = sum(np.abs(np.diff(grey, axis=i, append=grey.take([-1], i))) for i in (0, 1))
    return np.asarray(
        Image.fromarray(np.asarray(changes)).resize((side, side), Image.Resampling.BOX)
    )


def _peaks(match: np.ndarray) -> np.ndarray:
    """Summed over 3 × 3 regions. Beyond the border the match is average, so no edge is favoured."""
    side = math.isqrt(len(match))
    near = np.abs(np.arange(side)[:, None] - np.arange(side)) <= 1
    blurred = near @ (match - match.mean()).reshape(side, side) @ near
    above = (blurred - np.median(blurred)).clip(0) ** 2 + 1e-12
    return above / above.sum()
