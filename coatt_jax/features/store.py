"""The immutable shards that hold one encoder's features, on a disk or in a bucket.

A shard is two files. NAME.bin holds raw bfloat16 rows. NAME.keys, written after it, holds the
content hash of each row's photo. NAME is TIME-RANDOM-BINHASH-KEYSHASH: no name is used twice,
so writers need no lock, and every file can be checked against its own name.
"""

import contextlib
import logging
import math
import re
import threading
import time
import uuid
from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from coatt_jax.errors import UserError
from coatt_jax.features.threads import in_threads
from coatt_jax.hashes import ContentHashes, digest
from coatt_jax.storage import ABANDONED_SECONDS, Folder, local_cache, remove_partials, require_space

IO_THREADS = 8

_SHARD_FILE = re.compile(r"(\d+-\w+-\w+-\w+)\.(?:bin|keys)")
_log = logging.getLogger(__name__)


def _rows_hash(shard: str) -> str:
    return shard.split("-")[2]


class Store:
    """Rows are always read from `disk`: the store itself, or staged copies of a bucket's shards."""

    def __init__(self, cache_dir: str, fingerprint: str, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.row_bytes = 2 * math.prod(shape)
        self.folder = Folder(cache_dir) / f"features/{fingerprint}"
        self.disk = self.folder.local or local_cache(cache_dir).absolute() / "staged" / fingerprint
        self._hashes = ContentHashes(self.disk / "verified")
        self._staging: dict[str, threading.Lock] = {}

    def locate(self, keys: Sequence[str]) -> dict[str, tuple[str, int]]:
        """The shard and row of each of `keys` that is stored. Damaged shards are discarded."""
        sizes = self.folder.sizes()
        shards = sorted({match[1] for name in sizes if (match := _SHARD_FILE.fullmatch(name))})
        whole = [shard for shard in shards if f"{shard}.bin" in sizes and f"{shard}.keys" in sizes]
        self._tidy(set(shards) - set(whole))
        wanted = set(keys)

        def sound_keys(shard: str) -> list[str]:
            try:
                index = self.folder.read(f"{shard}.keys")
            except FileNotFoundError:  # Another run has just discarded it.
                return []
            held = index.decode().split() if shard.endswith(digest(index)) else []
            sound = bool(held) and sizes[f"{shard}.bin"] == len(held) * self.row_bytes
            # A bucket's rows are checked when they are staged.
            if sound and (not self.folder.local or wanted.isdisjoint(held) or self._on_disk(shard)):
                return held
            self._discard(shard)
            return []

        found: dict[str, tuple[str, int]] = {}
        indexes = zip(whole, in_threads(sound_keys, whole, IO_THREADS), strict=True)
        for shard, held in tqdm(indexes, "Checking the store", len(whole), unit="shard", delay=2):
            for row, key in enumerate(held):
                if key in wanted:
                    found.setdefault(key, (shard, row))  # The oldest copy: every run's choice.
        self._hashes.save()
        return found

    def add(self, keys: Sequence[str], rows: np.ndarray) -> None:
        content, index = rows.reshape(-1).view(np.uint8).data, "\n".join(keys).encode()
        shard = f"{int(time.time())}-{uuid.uuid4().hex[:8]}-{digest(content)}-{digest(index)}"
        with writing(self.folder):
            self.folder.write(f"{shard}.bin", content)
            self.folder.write(f"{shard}.keys", index)
        if not self.folder.local:  # This run is about to read it.
            self._keep_copy(shard, content)
        self._remember(shard)

    def require_space(self, rows: int) -> None:
        if self.folder.local:
            purpose, remedy = "The feature store", "name another disk with --config.cache_dir=..."
        else:
            purpose, remedy = f"A copy of {self.folder}", "set XDG_CACHE_HOME to another disk"
        require_space(self.disk, rows * self.row_bytes, purpose, remedy)

    def path(self, shard: str) -> str:
        return f"{self.disk}/{shard}.bin"

    def fetch(self, shards: Sequence[str]) -> None:
        """Makes sure that the file at each shard's `path` is there and is sound."""
        if absent := [shard for shard in shards if not self._on_disk(shard)]:
            staged = in_threads(self._stage, absent, IO_THREADS)
            for _ in tqdm(staged, "Copying features", len(absent), unit="shard", delay=2):
                pass
        self._hashes.save()

    def _stage(self, shard: str) -> str:
        with self._staging.setdefault(shard, threading.Lock()):
            if self._on_disk(shard):  # Another thread was first.
                return shard
            content = b""
            with contextlib.suppress(FileNotFoundError):
                content = self.folder.read(f"{shard}.bin")
            if digest(content) != _rows_hash(shard):
                self._discard(shard)
                raise UserError(
                    f"{self.folder}/{shard}.bin was damaged or deleted. "
                    "Run the same command again: it will extract only those features anew."
                )
            self._keep_copy(shard, content)
            self._remember(shard)
            return shard

    def _keep_copy(self, shard: str, content: bytes | memoryview) -> None:
        self.require_space(len(content) // self.row_bytes)
        with writing(self.disk):
            Folder(self.disk).write(f"{shard}.bin", content)

    def _on_disk(self, shard: str) -> bool:
        try:
            return self._hashes.of(self.path(shard)) == _rows_hash(shard)
        except FileNotFoundError:
            return False

    def _remember(self, shard: str) -> None:
        self._hashes.remember(self.path(shard), _rows_hash(shard))
        self._hashes.save()

    def _discard(self, shard: str) -> None:
        _log.warning("Discarding %s/%s.bin, which is damaged or incomplete", self.folder, shard)
        with contextlib.suppress(OSError):  # The store may be read-only.
            self.folder.remove(f"{shard}.keys")
            self.folder.remove(f"{shard}.bin")

    def _tidy(self, halves: set[str]) -> None:
        """Removes what killed runs left behind, once it is too old to belong to a live one."""
        cutoff = time.time() - ABANDONED_SECONDS
        for shard in halves:
            if int(shard.split("-")[0]) < cutoff:
                self._discard(shard)
        remove_partials(self.disk)


@contextlib.contextmanager
def writing(folder: object) -> Iterator[None]:
    """Turns a full disk or a refused write into advice."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write features to {folder}: {error.strerror or error}. Put that right, or "
            "set --config.cache_dir=..., and run again. What was stored is kept."
        ) from error
