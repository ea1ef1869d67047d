"""Which questions make up each batch. Nothing here depends on the devices."""

import functools

import numpy as np

from coatt_jax.pipeline.corpus import Split
from coatt_jax.text import WordVocabulary

# An image's questions stay together only up to this many, so that a batch has several images.
MAX_GROUP = 16
# A word seen n times is hidden with probability α / (α + n), which trains the unknown word.
UNKNOWN_ALPHA = 0.25
# With a text encoder, this share of questions loses this share of its ids, and keeps the vectors.
FOREIGN_QUESTIONS, FOREIGN_WORDS = 0.25, 0.5
CACHED_STEPS = 256  # Prefetching reads this far ahead, which may span many epochs.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def _mix_evenly(group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order that keeps each group together and spreads each size of group evenly.

    All batches then have nearly as many images, so that few rows of the image table are padding.
    """
    sizes = np.bincount(group)
    place = rng.random(len(sizes))
    for size in np.flatnonzero(np.bincount(sizes)):
        alike = np.flatnonzero(sizes == size)
        place[alike] = (rng.permutation(len(alike)) + place[alike]) / len(alike)
    ranks = np.empty(len(sizes), np.int64)
    ranks[place.argsort()] = np.arange(len(sizes))
    return _argsort_stably(ranks[group])


def _argsort_stably(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of non-negative int32 `keys`, by NumPy's much faster unstable sort."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF


class TrainingPlan:
    """Batch `step` as a function of the seed and the step. An epoch has each question once."""

    def __init__(self, split: Split, batch_size: int, seed: int, share_images: bool) -> None:
        self.split, self.seed, self.share_images = split, seed, share_images
        self.questions = len(split) // split.wordings
        self.steps_per_epoch = -(-self.questions // batch_size)
        self._epoch = functools.lru_cache(2 + CACHED_STEPS // self.steps_per_epoch)(self._shuffle)
        counts = np.bincount(split.tokens.ravel()) / split.wordings
        self._hiding = UNKNOWN_ALPHA / (UNKNOWN_ALPHA + counts)
        self._hiding[WordVocabulary.PAD] = 0

    def _shuffle(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.seed, 0, epoch])
        order = rng.permutation(self.questions)
        if self.split.wordings > 1:  # Half of the questions are asked as they were written.
            noisy = rng.integers(1, self.split.wordings, len(order)) * rng.integers(
                2, size=len(order)
            )
            order += noisy * self.questions
        if self.share_images:
            order = order.take(_argsort_stably(self.split.images.take(order)))
            counts = np.bincount(self.split.images.take(order))
            rank_in_image = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
            group = np.cumsum(rank_in_image % MAX_GROUP == 0) - 1
            order = order[_mix_evenly(group, rng)]
        # Equal sizes: a last batch of a few questions would give a full-sized, noisy update.
        return np.array_split(order, self.steps_per_epoch)

    def rows(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[place]

    def tokens(self, step: int) -> np.ndarray:
        tokens = self.split.tokens.take(self.rows(step), axis=0)
        rng, hiding = np.random.default_rng([self.seed, 1, step]), self._hiding.take(tokens)
        chance = rng.random(tokens.shape)
        if self.split.states is not None:
            foreign = rng.random((len(tokens), 1)) < FOREIGN_QUESTIONS
            hiding = np.maximum(hiding, foreign * FOREIGN_WORDS * (tokens > 0))
        tokens[chance < hiding] = WordVocabulary.UNKNOWN
        return tokens


class EvaluationPlan:
    """Every question once, with each image's questions side by side."""

    share_images = True

    def __init__(self, split: Split, batch_size: int) -> None:
        self.split = split
        self.steps_per_epoch = -(-len(split) // batch_size)
        # Images are ranked by their questions, then spread so that any run is an even sample:
        # all batches have about as many images and words, even when the images are shuffled.
        _, first, place = np.unique(split.images, return_index=True, return_inverse=True)
        words = np.bincount(place, np.count_nonzero(split.tokens, axis=1))
        rank = np.lexsort((first, words, np.bincount(place))).argsort()
        order = np.argsort((rank * GOLDEN_RATIO % 1)[place], kind="stable")
        self._batches = np.array_split(order, self.steps_per_epoch)

    def rows(self, step: int) -> np.ndarray:
        return self._batches[step % self.steps_per_epoch]

    def tokens(self, step: int) -> np.ndarray:
        return self.split.tokens[self.rows(step)]


Plan = TrainingPlan | EvaluationPlan
