"""How a model knows its training photos again without holding them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from coatt_jax.photos import likeness
from coatt_jax.photos.survey import Photo

SKETCH = 64
# In grey levels, over a coarse outline: how far a copy lies, and one that was saved the same way.
REACH, SAME_SAVING_REACH = 2.0, 0.02


@dataclasses.dataclass(frozen=True)
class KnownPhotos:
    """The hash of each file. Of a user's photos also 64 random sums, which a copy keeps."""

    hashes: np.ndarray
    sketches: np.ndarray
    brightness: np.ndarray
    savings: np.ndarray
    reach: np.ndarray  # Shorter where another training photo looks alike.

    @classmethod
    def of(cls, photos: Sequence[Photo]) -> "KnownPhotos":
        sketches, levels, savings = _sketched(photos)
        pictures = np.array([p.picture for p in photos if p.thumbnail is not None])
        pictures = np.unique(pictures, return_inverse=True)[1]
        reach = np.full(len(sketches), REACH, np.float32)
        for rows, columns, squares in likeness.distances(sketches, levels, sketches, levels):
            others = np.where(pictures[rows, None] != pictures[columns], squares, np.inf)
            reach[rows] = np.minimum(REACH, np.sqrt(others.min(1).clip(0)) / 2)
        return cls(np.unique(_hashes(photos)), sketches, levels, savings, reach)

    def holds(self, photos: Sequence[Photo]) -> np.ndarray:
        """Whether each photo is one of these, or a copy of one."""
        found = np.isin(_hashes(photos), self.hashes)
        places = np.flatnonzero([photo.thumbnail is not None for photo in photos])
        sketches, levels, savings = _sketched(photos)
        for rows, columns, squares in likeness.distances(
            sketches, levels, self.sketches, self.brightness
        ):
            nearest = columns[squares.argmin(1)]
            reach = np.where(
                savings[rows] == self.savings[nearest], SAME_SAVING_REACH, self.reach[nearest]
            )
            apart = np.linalg.norm(sketches[rows] - self.sketches[nearest], axis=1)
            found[places[rows]] |= apart <= np.minimum(reach, self.reach[nearest])
        return found


def _hashes(photos: Sequence[Photo]) -> np.ndarray:
    return np.array([int(photo.content[:16], 16) for photo in photos], np.uint64)


def _sketched(photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distance between two sketches is about the root mean square between the outlines."""
    thumbnails = [photo.thumbnail for photo in photos if photo.thumbnail is not None]
    stacked = np.array(thumbnails, likeness.THUMBNAIL)
    outlines = likeness.outlines(stacked, likeness.COARSE)
    # Stored sketches depend on these numbers, and only RandomState promises to repeat them.
    projection = np.random.RandomState(0).normal(size=(outlines.shape[1], SKETCH))
    sketches = (outlines @ projection / np.sqrt(projection.size)).astype(np.float32)
    return sketches, likeness.brightness(stacked), stacked["saving"].copy()
