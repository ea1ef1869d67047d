"""The stored features of a list of photos, read by row."""

import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter

import ml_dtypes
import numpy as np

from coatt_jax.errors import UserError
from coatt_jax.features.store import IO_THREADS, Store

_ALIGNMENT = 64  # What JAX needs to use an array on the CPU without copying it.
_BYTES_PER_THREAD = 4 << 20


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    size = 2 * math.prod(shape)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(ml_dtypes.bfloat16).reshape(shape)


class Features:
    """Row i belongs to the photo whose content hash is `keys[i]`. No file stays open."""

    def __init__(
        self, store: Store, keys: Sequence[str], places: Mapping[str, tuple[str, int]]
    ) -> None:
        self.keys = list(keys)
        self.shape = (len(keys), *store.shape)
        self.row_bytes, self.nbytes = store.row_bytes, len(keys) * store.row_bytes
        self._store = store
        self._shards = sorted({places[key][0] for key in keys})
        number = {shard: i for i, shard in enumerate(self._shards)}
        self._shard_of = np.array([number[places[key][0]] for key in keys], np.int32)
        self._row_in_shard = np.array([places[key][1] for key in keys], np.int32)

    def __len__(self) -> int:
        return len(self.keys)

    def stage(self, rows: np.ndarray) -> None:
        """Brings the shards of `rows` from the bucket, if that is where they are."""
        self._store.fetch([self._shards[shard] for shard in np.unique(self._shard_of[rows])])

    def in_stored_order(self, rows: np.ndarray) -> np.ndarray:
        """`rows`, so that any run of them lies in few shards."""
        return rows[np.lexsort((self._row_in_shard[rows], self._shard_of[rows]))]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """bfloat16 [*rows.shape, regions, channels]; a row of -1 gives zeros. Thread-safe."""
        shape = (*np.shape(rows), *self._store.shape)
        rows = np.asarray(rows, np.int64).ravel()
        if rows.size and not -1 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"Rows must lie between -1 and {len(self) - 1}")
        out = _aligned(shape)
        target = out.view(np.uint8).reshape(len(rows), self._store.row_bytes)
        target[rows < 0] = 0

        slots = np.flatnonzero(rows >= 0)
        shards, offsets = self._shard_of[rows[slots]], self._row_in_shard[rows[slots]]
        self.stage(rows[slots])
        # Sorted, each shard is opened once and read forwards. Threads keep a cold disk busy.
        plan = np.stack([shards, offsets, slots], axis=1)[np.lexsort((offsets, shards))]
        threads = min(IO_THREADS, out.nbytes // _BYTES_PER_THREAD)
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(self._copy, np.array_split(plan, threads), [target] * threads))
        else:
            self._copy(plan, target)
        return out

    def _copy(self, plan: np.ndarray, target: np.ndarray) -> None:
        """pread, since a memory map faults page by page and crashes if its file shrinks."""
        size = self._store.row_bytes
        for shard, steps in groupby(plan.tolist(), key=itemgetter(0)):
            path = self._store.path(self._shards[shard])
            file = os.open(path, os.O_RDONLY)
            try:
                for _, offset, slot in steps:
                    if os.preadv(file, [target[slot].data], offset * size) != size:
                        raise UserError(f"{path} was cut short. Run the same command again.")
            finally:
                os.close(file)
