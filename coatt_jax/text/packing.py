"""Packs questions end to end into as few rows as possible."""

from typing import Any

import numpy as np

# A row's sort key has three fields: its free slots, the age of its last question, and its index.
_FIELD_BITS = 24
_FREE_SHIFT, _FIELD_MASK = 2 * _FIELD_BITS, (1 << _FIELD_BITS) - 1


def first_slots(lengths: np.ndarray, words: int | np.ndarray) -> tuple[np.ndarray, Any]:
    """The flat slot of each question's first word in rows of `words` slots, and the row count.

    Best-fit decreasing, which leaves a few per cent of the slots empty. Of equally full rows, the
    last used is chosen. Leading axes of `lengths` are independent batches, which are packed
    together, one question length at a time; `words` is broadcast over them.
    """
    batches = np.reshape(lengths, (-1, np.shape(lengths)[-1]))
    capacity = np.broadcast_to(words, np.shape(lengths)[:-1]).reshape(-1, 1).astype(np.int64)
    bin_count = batches.max(initial=0) + 1
    bins = (np.arange(len(batches))[:, None] * bin_count + batches).ravel()
    histogram = np.bincount(bins, minlength=len(batches) * bin_count).reshape(-1, bin_count)
    keys, ages = np.zeros((len(batches), 0), np.int64), np.full_like(capacity, _FIELD_MASK)
    slots, row_counts = [np.zeros(0, np.int64)], np.zeros(len(batches), np.int64)
    for length in np.flatnonzero(histogram[:, 1:].any(0))[::-1] + 1:
        counts = histogram[:, length, None]
        most_rows = (row_counts - (-counts // np.maximum(capacity // length, 1))[:, 0]).max()
        empty_rows = capacity << _FREE_SHIFT | np.arange(keys.shape[1], most_rows)
        keys = np.sort(np.hstack([keys, empty_rows]))
        # In this order, each row with room takes as many of the remaining questions as fit.
        roomy = np.flatnonzero(keys >= length << _FREE_SHIFT)
        batch, fitting = roomy // keys.shape[1], (keys.take(roomy) >> _FREE_SHIFT) // length
        before = fitting.cumsum() - fitting
        before -= before.take(batch.searchsorted(batch))
        taken = np.minimum(fitting, counts.take(batch) - before)
        used, batch, before, taken = (x[taken > 0] for x in (roomy, batch, before, taken))
        free, row = keys.take(used) >> _FREE_SHIFT, keys.take(used) & _FIELD_MASK
        starts = (row + 1) * capacity.take(batch) - free - length * (taken.cumsum() - taken)
        slots.append(starts.repeat(taken) + length * np.arange(counts.sum()))
        age = ages.take(batch) - before - taken
        keys.put(used, (free - length * taken) << _FREE_SHIFT | age << _FIELD_BITS | row)
        np.maximum.at(row_counts, batch, row + 1)
        ages -= counts
    first, longest_first = np.zeros(batches.size, np.int32), np.concatenate(slots)
    order = np.argsort(-batches.ravel().astype(np.int16), kind="stable")
    first[order[: len(longest_first)]] = longest_first
    return first.reshape(np.shape(lengths)), row_counts.reshape(np.shape(lengths)[:-1]).tolist()
