"""Brings batches to the devices, with features that are either resident there or streamed."""

import contextlib
import functools
import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import distribute, free_bytes, get_platform, local_positions
from coatt_jax.features.reader import Features
from coatt_jax.features.threads import in_threads
from coatt_jax.pipeline.batches import BLOCK_STEPS, GROWTH, Batch, Dealer
from coatt_jax.pipeline.corpus import Split
from coatt_jax.pipeline.resident import UPLOAD_BYTES, Resident
from coatt_jax.storage import readable

AHEAD_ON_CPU, AHEAD = 2, 8  # Batches that wait on the devices.
CHUNKS_AHEAD, CHUNK_BYTES = 2, 16 << 20  # For chunks of several steps; bytes on each device.
USABLE_SHARE = 0.95  # Of a device's free memory, which is seldom in one piece.
_log = logging.getLogger(__name__)


def compute_required_bytes(
    step_bytes: float, questions: int, resident_images: float, row_bytes: int
) -> float:
    """The free memory that a device needs for a step, its share of a batch and of the features."""
    # Uploading holds a piece three times over. Later, streamed validation batches queue up.
    transient = max(3 * UPLOAD_BYTES * bool(resident_images), 2 * AHEAD * questions * row_bytes)
    return (GROWTH * step_bytes + transient + resident_images * row_bytes) / USABLE_SHARE


class Chunk(NamedTuple):
    """Consecutive steps' batches on the devices."""

    steps: range
    # On each device, every array has a leading axis of a fixed size, which begins with `steps`.
    batches: Batch


class Feed:
    """`store` is the features that are resident, or None. Splits that it lacks are streamed."""

    def __init__(self, features: Features, mesh: Mesh, placement: str = "auto") -> None:
        self.features, self.mesh, self.placement = features, mesh, placement
        self._positions = local_positions(mesh)
        self.store: Resident | None = None
        self._resident = 0
        if placement == "device":
            self._hold(len(features))

    def _hold(self, images: int) -> None:
        self.store = Resident.upload(self.features, images, self.mesh) if images else None
        self._resident = images

    @contextlib.contextmanager
    def holding(
        self, splits: Sequence[Split], dealer: Dealer, need: Callable[[Batch, Resident], float]
    ) -> Iterator[None]:
        """Under `auto`, keeps as many of `splits` resident as fit, in their order.

        `need` gives the bytes that a step takes beside its arguments, and `dealer` deals to it.
        """
        if self.placement == "auto":
            self._hold(self._most_that_fit(splits, dealer, need))
        resident = readable(self._resident * self.features.row_bytes)
        where = (
            f"resident in device memory ({resident})" if self.store else "streamed from the disk"
        )
        _log.info("The training features are %s", where)
        try:
            yield
        finally:
            if self.placement == "auto":  # What follows training may need the memory.
                self._hold(0)

    def _most_that_fit(
        self, splits: Sequence[Split], dealer: Dealer, need: Callable[[Batch, Resident], float]
    ) -> int:
        """A CPU reports no memory and always streams: its page cache holds the store already."""
        free = min(hosts.from_each(lambda: free_bytes(self.mesh)))
        # A corpus numbers its images split by split.
        ends = np.maximum.accumulate([split.images.max() + 1 for split in splits])
        for images in sorted(set(ends.tolist()), reverse=True):
            sizes = dealer.questions, images / self.mesh.size, self.features.row_bytes
            if compute_required_bytes(0, *sizes) < free:
                size = self._choose_chunk_size(dealer, streamed=False)
                (chunk,) = self._load_chunks(dealer, size, range(1), streamed=False)
                step = need(chunk.batches, Resident.outline(self.features, images, self.mesh))
                if not hosts.on_any(compute_required_bytes(step, *sizes) > free):
                    return images
        return 0

    def _is_streamed(self, dealer: Dealer) -> bool:
        return dealer.plan.split.images.max() >= self._resident

    def _prefetch(
        self, dealer: Dealer, load: Callable[[Any, bool], Any], items: Sequence[Any], ahead: int
    ) -> Generator[Any, None, None]:
        """`load(item, streamed)` for each item, in grain's threads."""
        if streamed := self._is_streamed(dealer):
            hosts.from_each(lambda: self.features.stage(dealer.plan.split.images))
        ahead = AHEAD_ON_CPU if get_platform(self.mesh) == "cpu" else ahead
        return in_threads(lambda item: load(item, streamed), items, ahead)

    def _place(self, shares: list[Batch], streamed: bool) -> Batch:
        if streamed:
            shares = [each._replace(images=self.features.read(each.images)) for each in shares]
        return distribute(self.mesh, shares)

    def batches(self, dealer: Dealer, steps: range) -> Generator[Batch, None, None]:
        """Global batches on the devices, one for each step."""

        def load(step: int, streamed: bool) -> Batch:
            return self._place(dealer.deal(step, self._positions), streamed)

        return self._prefetch(dealer, load, steps, AHEAD)

    def _choose_chunk_size(self, dealer: Dealer, streamed: bool) -> int:
        """The steps in a chunk. Streamed features come one step at a time."""
        if streamed:
            return 1
        step_bytes = sum(x.nbytes for x in jax.tree.leaves(dealer.deal(0, [0])))
        return int(np.clip(CHUNK_BYTES // step_bytes, 1, BLOCK_STEPS))

    def _load_chunks(self, dealer: Dealer, size: int, steps: range, streamed: bool) -> list[Chunk]:
        def pad(array: np.ndarray) -> np.ndarray:
            return array if len(array) == size else np.resize(array, (size, *array.shape[1:]))

        return [
            Chunk(run, self._place(jax.tree.map(pad, shares), streamed))
            for run, shares in dealer.deal_steps(steps, self._positions)
        ]

    def load_chunks(self, dealer: Dealer, steps: range) -> Generator[Chunk, None, None]:
        """The batches of `steps` on the devices, with many steps in each transfer."""
        size = self._choose_chunk_size(dealer, self._is_streamed(dealer))
        ranges = [steps[start : start + size] for start in range(0, len(steps), size)]
        load = functools.partial(self._load_chunks, dealer, size)
        prefetched = self._prefetch(dealer, load, ranges, AHEAD if size == 1 else CHUNKS_AHEAD)
        with contextlib.closing(prefetched):
            for chunks in prefetched:
                yield from chunks


def model_inputs(batch: Batch, store: Any) -> tuple:
    """A model's arguments, inside a per-device step. `store` is a feed's."""
    streamed = jnp.issubdtype(batch.images.dtype, jnp.floating)
    features = batch.images if streamed else store.take(batch.images)
    inputs = features, batch.tokens, batch.image_index, batch.packing
    return inputs if batch.reading is None else (*inputs, batch.reading)
