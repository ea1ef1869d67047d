"""Groups encoded batches into shards, which several threads hash and write."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from coatt_jax.features.store import IO_THREADS, Store
from coatt_jax.features.threads import map_ahead

# A shard ends at either bound, so that a kill loses little.
SHARD_BYTES = 128 << 20
SHARD_SECONDS = 20.0
# A batch of this size is not joined with the next, so its rows are written without a copy.
LARGE_BATCH_BYTES = 32 << 20
WRITER_THREADS = IO_THREADS


class EncodedBatch(NamedTuple):
    keys: list[str]
    rows: np.ndarray


def write_shards(store: Store, batches: Iterable[EncodedBatch]) -> None:
    """Stores every row of `batches`, with at most `WRITER_THREADS` shards being written."""

    def write_shard(parts: list[EncodedBatch]) -> None:
        rows = parts[0].rows if len(parts) == 1 else np.concatenate([part.rows for part in parts])
        store.add([key for part in parts for key in part.keys], rows)

    shards = _group_into_shards(batches, capacity=max(1, SHARD_BYTES // store.row_bytes))
    for _ in map_ahead(write_shard, shards, WRITER_THREADS):
        pass


def _group_into_shards(
    batches: Iterable[EncodedBatch], capacity: int
) -> Iterator[list[EncodedBatch]]:
    """For each shard, slices of `batches` with at most `capacity` rows in total."""
    parts: list[EncodedBatch] = []
    row_count, deadline = 0, time.monotonic() + SHARD_SECONDS
    for keys, rows in batches:
        start, is_large = 0, rows.nbytes >= LARGE_BATCH_BYTES
        while start < len(keys):
            stop = min(len(keys), start + capacity - row_count)
            parts.append(EncodedBatch(keys[start:stop], rows[start:stop]))
            row_count, start = row_count + stop - start, stop
            if is_large or row_count == capacity or time.monotonic() > deadline:
                yield parts
                parts, row_count, deadline = [], 0, time.monotonic() + SHARD_SECONDS
    if parts:
        yield parts
