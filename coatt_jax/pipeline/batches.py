"""Deals a plan's batches to the devices, in as few array shapes as possible."""

import functools
import itertools
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np

from coatt_jax.models import Packing, Reading
from coatt_jax.pipeline.corpus import Split, padded_states
from coatt_jax.pipeline.layout import Layout, compute_layout, stack_padded, take_rows
from coatt_jax.pipeline.packing import packing_maps
from coatt_jax.pipeline.sampling import Plan

# The usual shape holds each of this many first batches. Each size above it is GROWTH times larger.
SAMPLED_BATCHES = 256
GROWTH = 1.5
CPU_PIECE = 150
# cuBLAS multiplies bfloat16 matrices whose sides are multiples of this without a padded copy.
GPU_ROW_MULTIPLE = 8
# Only a batch that holds a longer question is padded further, to a power of two.
USUAL_WORDS = 64
# This many steps are laid out together, which spreads NumPy's overhead for each call over them.
BLOCK_STEPS = 64


class Batch(NamedTuple):
    """One device's share. Rows of padding have no words and no weight.

    A share that is cut into pieces has one more axis, in front, on every array.
    """

    images: Any  # [images] rows of the store, -1 for padding; or those rows' features.
    tokens: Any  # [batch, words]
    image_index: Any  # [batch], or None if question i is about image i.
    packing: Any  # A `Packing`.
    labels: Any  # [batch, targets]
    weights: Any  # [batch, targets]
    reading: Any = None  # A `Reading`, for a model with a text encoder.


class Shape(NamedTuple):
    """The least size of each device's share."""

    questions: int = 0
    words: int = 0
    images: int = 0
    packed_rows: int = 0

    @classmethod
    def for_all(cls, splits: Iterable[Split], batch_size: int, devices: int) -> "Shape":
        """Roomy enough for nearly any batch of these splits, so that one program serves all."""
        lengths = [np.count_nonzero(split.tokens, axis=1) for split in splits]
        questions = math.ceil(min(batch_size, max(map(len, lengths))) / devices)
        words = max(map(_usual_words, lengths))
        rows = math.ceil(GROWTH * questions * max(each.mean() for each in lengths) / words)
        return cls(questions, words, questions, min(rows + 1, questions))


class Dealer:
    """Cuts each batch into equal shards: one for each device, or several pieces.

    The shards keep the batch's order, with all the padding last, unless they are `balanced`.
    Their question, image and packed row counts are padded to a multiple of `row_multiple`.
    """

    def __init__(
        self,
        plan: Plan,
        devices: int,
        steps: int,
        piece_size: int = 0,
        balanced: bool = False,
        least: Shape = Shape(),  # noqa: B008 (it is immutable)
        row_multiple: int = 1,
    ) -> None:
        self.plan, self.devices, self._balanced = plan, devices, balanced
        self._batch_size, self._row_multiple = len(plan.rows(0)), row_multiple
        self.pieces = math.ceil(self._batch_size / devices / piece_size) if piece_size else 1
        each = math.ceil(self._batch_size / (devices * self.pieces))
        self.questions = int(self._round_up(max(each, least.questions)))
        self._lengths = np.count_nonzero(plan.split.tokens, axis=1)
        self._usual_words = max(_usual_words(self._lengths), least.words)
        self._block_steps = min(BLOCK_STEPS, steps)
        self._lock = threading.Lock()
        self._get_block = functools.lru_cache(SAMPLED_BATCHES // BLOCK_STEPS)(self._lay_out_block)
        sample = self._get_layout(range(min(steps, SAMPLED_BATCHES)))
        usual = np.maximum(sample.required.max(0), (least.images, least.packed_rows))
        if steps >= SAMPLED_BATCHES:  # A little room for batches to come saves compiling again.
            usual = np.minimum(usual + 2 // devices, self.questions)
        self._usual = self._round_up(usual)

    def _round_up(self, count: Any) -> Any:
        return count + -count % self._row_multiple

    def _pad_length(self, longest: int) -> int:
        rounded = min(1 << (longest - 1).bit_length(), self.plan.split.tokens.shape[1])
        return rounded if longest > USUAL_WORDS else self._usual_words

    def _lay_out_block(self, block: int) -> Layout:
        steps = range(block * self._block_steps, (block + 1) * self._block_steps)
        shards = self.devices * self.pieces, self.questions
        return compute_layout(
            self.plan, self._lengths, steps, shards, self._balanced, self._pad_length
        )

    def _get_layout(self, steps: range) -> Layout:
        size, parts = self._block_steps, []
        for block in range(steps.start // size, steps[-1] // size + 1):
            with self._lock:  # So that two threads do not both lay out one block.
                layout = self._get_block(block)
            part = slice(max(steps.start - block * size, 0), steps.stop - block * size)
            parts.append([array[part] for array in layout])
        return Layout(*map(np.concatenate, zip(*parts, strict=True)))

    def _choose_shape(self, words: int, required: Sequence[int]) -> Shape:
        capacity = self._usual.tolist()
        while capacity[0] < required[0] or capacity[1] < required[1]:
            grown = (self._round_up(math.ceil(count * GROWTH)) for count in capacity)
            capacity = [min(count, self.questions) for count in grown]
        images = capacity[0] if self.plan.share_images else self.questions
        return Shape(self.questions, words, images, capacity[1])

    def deal_steps(
        self, steps: range, positions: Iterable[int]
    ) -> Iterator[tuple[range, list[Batch]]]:
        """Each run of `steps` that has one shape, with the shares of the devices at `positions`.

        Every array has a leading axis for the run's steps. A step's shape depends on that step
        alone, and is the same on every host.
        """
        layout, start = self._get_layout(steps), 0
        shards = (self.pieces * np.array(list(positions))[:, None] + np.arange(self.pieces)).ravel()
        shapes = map(self._choose_shape, layout.words.tolist(), layout.required.tolist())
        for shape, run in itertools.groupby(shapes):
            part = slice(start, start := start + len(list(run)))
            batch = self._build(steps[part], Layout(*(x[part] for x in layout)), shards, shape)
            by_device = range(0, len(shards), self.pieces)
            pieces = [slice(i, i + self.pieces) if self.pieces > 1 else i for i in by_device]
            yield steps[part], [jax.tree.map(itemgetter(np.s_[:, i]), batch) for i in pieces]

    def deal(self, step: int, positions: Iterable[int]) -> list[Batch]:
        """One step's shares of the devices at `positions`."""
        ((_, shares),) = self.deal_steps(range(step, step + 1), positions)
        return jax.tree.map(itemgetter(0), shares)

    def _build(self, steps: range, layout: Layout, shards: np.ndarray, shape: Shape) -> Batch:
        """A batch whose arrays have the leading axes [steps, shards]."""
        split = self.plan.split
        indices, rows, lengths, slots, images, image_index = (x[:, shards] for x in layout[:6])
        # Each step's last row stays empty, and is what an index of -1 reads.
        tokens = [self.plan.tokens(step)[:, : shape.words] for step in steps]
        by_step = stack_padded(tokens, (self._batch_size + 1, shape.words), 0)
        offsets = by_step.shape[1] * np.arange(len(steps))[:, None, None]
        return Batch(
            images=images[..., : shape.images],
            tokens=by_step.reshape(-1, shape.words).take(offsets + indices, axis=0),
            image_index=image_index if self.plan.share_images else None,
            packing=Packing._make(packing_maps(lengths, slots, shape.packed_rows, shape.words)),
            labels=take_rows(split.labels, rows),
            weights=take_rows(split.weights, rows),
            reading=_gather_reading(split, rows, shape.words),
        )


def _gather_reading(split: Split, rows: np.ndarray, words: int) -> Reading | None:
    """The text encoder's states and the folds of `rows`, in which -1 is padding."""
    if split.states is None:
        return None
    empty = split.states[0][:0]
    states = [split.states[row] if row >= 0 else empty for row in rows.ravel().tolist()]
    padded = padded_states(states, rows.size, words).reshape(*rows.shape, words, -1)
    folds = np.full(rows.shape, -1) if split.folds is None else take_rows(split.folds, rows, -1)
    return Reading._make((padded, folds.astype(np.int32)))


def get_row_multiple(platform: str) -> int:
    return GPU_ROW_MULTIPLE if platform == "gpu" else 1


def training_dealer(plan: Plan, devices: int, platform: str | None = None) -> Dealer:
    """A CPU takes a large batch in pieces, which is as fast and bounds its memory."""
    platform = platform or jax.default_backend()
    piece_size, multiple = CPU_PIECE if platform == "cpu" else 0, get_row_multiple(platform)
    return Dealer(plan, devices, SAMPLED_BATCHES, piece_size, devices > 1, row_multiple=multiple)


def _usual_words(lengths: np.ndarray) -> int:
    return int(lengths[lengths <= USUAL_WORDS].max(initial=1))
