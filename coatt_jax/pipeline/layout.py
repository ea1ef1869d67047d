"""Assigns questions to shards, image rows and packed slots, for many steps in each NumPy call."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from coatt_jax.pipeline.balance import assign_shards
from coatt_jax.pipeline.packing import first_slots
from coatt_jax.pipeline.sampling import Plan


class Layout(NamedTuple):
    """Where the questions of consecutive steps go. A shard is one device's share, or one piece."""

    indices: np.ndarray  # [steps, shards, questions] into the step's batch; -1 for padding.
    rows: np.ndarray  # The same questions as rows of the split.
    lengths: np.ndarray  # [steps, shards, questions]
    first_slots: np.ndarray  # [steps, shards, questions]
    images: np.ndarray  # [steps, shards, questions]: the shard's image table, padded with -1.
    image_index: np.ndarray  # [steps, shards, questions] into that table.
    words: np.ndarray  # [steps]: the padded question length.
    required: np.ndarray  # [steps, 2]: the most images and the most packed rows in any shard.


def compute_layout(
    plan: Plan,
    question_lengths: np.ndarray,
    steps: range,
    shard_shape: tuple[int, int],
    balanced: bool,
    pad_length: Callable[[int], int],
) -> Layout:
    """`shard_shape` is the shard count and size. `pad_length` maps a batch's longest question to
    its padded length, and `question_lengths` has the length of each row of `plan.split`.
    """
    shape, split_images = (len(steps), *shard_shape), plan.split.images
    rows = stack_padded([plan.rows(step) for step in steps], (shape[1] * shape[2],), -1)
    indices = np.where(rows < 0, -1, np.arange(rows.shape[1]))
    if balanced:
        groups = take_rows(split_images, rows, -1) if plan.share_images else indices
        indices = assign_shards(groups, question_lengths[rows], *shard_shape).reshape(rows.shape)
        rows = np.where(indices < 0, -1, np.take_along_axis(rows, indices, 1))
    indices, rows = indices.reshape(shape), rows.reshape(shape)
    lengths, images = take_rows(question_lengths, rows), take_rows(split_images, rows, -1)
    images, image_index = _deduplicate(images) if plan.share_images else (images, indices)
    words = np.array([pad_length(longest) for longest in lengths.max((1, 2)).tolist()])
    slots, packed_rows = first_slots(lengths, words[:, None])
    required = np.stack([(images >= 0).sum(2), packed_rows], -1).max(1)
    return Layout(indices, rows, lengths, slots, images, image_index, words, required)


def take_rows(array: np.ndarray, rows: np.ndarray, fill_value: int = 0) -> np.ndarray:
    """`array[rows]`, with `fill_value` for a row of -1."""
    taken = array.take(rows, axis=0)
    taken[rows < 0] = fill_value
    return taken


def stack_padded(
    arrays: Sequence[np.ndarray], shape: tuple[int, ...], fill_value: int
) -> np.ndarray:
    """`arrays` along a new first axis, each padded to `shape` with `fill_value`."""
    stacked = np.full((len(arrays), *shape), fill_value, arrays[0].dtype)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked


def _deduplicate(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse along the last axis. Padding is -1, and gets the index 0."""
    order = images.astype(np.uint32).argsort()  # Unsigned, -1 sorts last.
    ordered = np.take_along_axis(images, order, -1)
    rank = (np.diff(ordered, prepend=-2) != 0).cumsum(-1, np.int32) - 1
    distinct, inverse = np.full_like(images, -1), np.empty_like(rank)
    np.put_along_axis(distinct, rank, ordered, -1)
    np.put_along_axis(inverse, order, rank * (ordered >= 0), -1)
    return distinct, inverse
