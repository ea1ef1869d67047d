"""What is gained by keeping only the likeliest answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_BY_THRESHOLD = frozenset(["low probability", "unchecked"])


class Curve(NamedTuple):
    """Percentages, for thresholds from the highest down."""

    coverage: np.ndarray
    precision: np.ndarray

    def at(self, coverages: Sequence[float]) -> list[tuple[float, float]]:
        """The distinct points at which each of `coverages` is first reached."""
        places = np.unique(np.searchsorted(self.coverage, coverages))
        return list(zip(self.coverage[places], self.precision[places], strict=True))


def is_unfamiliar(doubt: str) -> bool:
    return doubt.startswith("unfamiliar")


def curve(confidence: np.ndarray, credit: np.ndarray, doubts: Sequence[Sequence[str]]) -> Curve:
    """Answers with a doubt that no threshold removes come last."""
    is_excluded = np.array([not _BY_THRESHOLD.issuperset(each) for each in doubts])
    # No threshold can part answers of equal probability.
    _, place, counts = np.unique(
        2 * is_excluded - confidence, return_inverse=True, return_counts=True
    )
    kept, right = counts.cumsum(), np.bincount(place, credit).cumsum()
    whole = Curve(100 * kept / len(credit), 100 * right / kept)
    return Curve(*np.transpose(whole.at(range(1, 101))))
