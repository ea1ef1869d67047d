"""The arrays of a `models.Packing`, which lays questions end to end."""

import math

import numpy as np

from coatt_jax.text.packing import first_slots

__all__ = ["first_slots", "packing_maps"]


def packing_maps(
    lengths: np.ndarray, first: np.ndarray, rows: int, words: int
) -> tuple[np.ndarray, np.ndarray]:
    """The two arrays of a `models.Packing`. Leading axes of `lengths` are independent batches."""
    *batch_shape, questions = np.shape(lengths)
    positions, first = np.arange(words, dtype=np.int32), np.asarray(first, np.int32)
    # For each length, the positions of its words, and then values that stay negative.
    ramps = np.where(positions < np.arange(words + 1)[:, None], positions, np.iinfo(np.int32).min)
    slot_of_word = ramps.take(lengths, axis=0)
    slot_of_word += first[..., None]
    np.maximum(slot_of_word, -1, out=slot_of_word)
    # Each batch has a spare slot before its own, to which the padding's -1 points.
    padded = np.full((math.prod(batch_shape), 1 + rows * words), -1, np.int32)
    offsets = np.arange(1, padded.size + 1, padded.shape[1])[:, None]
    targets = slot_of_word.reshape(len(padded), -1) + offsets
    padded.ravel()[targets] = np.arange(questions * words, dtype=np.int32)
    return padded[:, 1:].reshape(*batch_shape, rows, words), slot_of_word
