"""Hashes of contents, and results that are remembered by them so as to be computed once."""

import contextlib
import errno
import hashlib
import json
import os
import stat
import threading
import time
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from coatt_jax.storage import Folder, remove_partials

DIGITS = 32
# Files are spread over this many memos by folder, so a run loads few of other data sets' hashes.
_MEMOS = 64
# A file system's timestamps may be this coarse, so a second write within it can keep the stamp.
TIMESTAMP_RESOLUTION_NS = 2 * 10**9
# Prefixes the entry of a file that was hashed within that interval of its last change.
_RECENT = "recent "


def digest(content: bytes | memoryview, digits: int = DIGITS) -> str:
    return hashlib.sha256(content).hexdigest()[:digits]


def file_digest(path: str | Path, digits: int = DIGITS) -> str:
    with Path(path).open("rb") as file:
        return compute_stream_digest(file, digits)


def compute_stream_digest(file: Any, digits: int = DIGITS) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:digits]


def _stamp(path: str) -> str:
    """The change time gives away a replacement that kept the size and the modification time."""
    status = os.stat(path)  # noqa: PTH116 (a Path for each photo would double the start-up time)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a file", path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "


def _match_entry(entry: str, path: str) -> str | None:
    """The hash in a memo's `entry`, if that starts with the current stamp of `path`."""
    stamp = _stamp(path)
    return entry[len(stamp) :] if entry.startswith(stamp) else None


class ContentHashes:
    """Files' hashes, remembered by their size and times. Thread-safe; paths are absolute.

    A lost or damaged memo costs only the time to hash again.
    """

    def __init__(self, folder: Path, compute: Callable[[str], str] = file_digest) -> None:
        remove_partials(folder)
        self._folder, self._compute = Folder(folder), compute
        self._memos: dict[str, dict[str, str]] = {}
        self._unsaved: dict[str, dict[str, str]] = {}
        self._lock = threading.Lock()

    def remembered(self, path: str) -> str | None:
        """The hash, if the file has not changed since it was taken."""
        return _match_entry(self._get_entry(path).removeprefix(_RECENT), path)

    def of(self, path: str) -> str:
        return self.remembered(path) or self._hash_file(path)

    def revalidate(self, path: str) -> str:
        """Like `of`, but also hashes a file again if a write could have left its stamp the same."""
        return _match_entry(self._get_entry(path), path) or self._hash_file(path)

    def remember(self, path: str, known: str) -> None:
        """Records the hash of a file that has just been written."""
        self._set(path, _stamp(path) + known)

    def save(self) -> None:
        """Adds the new hashes to whatever other runs have saved meanwhile."""
        with self._lock, contextlib.suppress(OSError):
            while self._unsaved:
                name, entries = self._unsaved.popitem()
                merged = json.dumps(self._load(name) | entries)
                self._folder.write(name, zlib.compress(merged.encode(), 1))

    def _hash_file(self, path: str) -> str:
        stamp = _stamp(path)  # Taken first, so that a change during the hashing shows next time.
        age_ns = time.time_ns() - int(stamp.split()[-1])
        content_hash = self._compute(path)
        self._set(path, _RECENT * (age_ns < TIMESTAMP_RESOLUTION_NS) + stamp + content_hash)
        return content_hash

    def _get_entry(self, path: str) -> str:
        name = self._memo_name(path)
        with self._lock:
            return self._memo(name).get(path, "")

    @staticmethod
    def _memo_name(path: str) -> str:
        return f"{zlib.crc32(os.fsencode(path.rpartition('/')[0])) % _MEMOS:02}.json.zlib"

    def _memo(self, name: str) -> dict[str, str]:
        if name not in self._memos:
            self._memos[name] = self._load(name)
        return self._memos[name]

    def _load(self, name: str) -> dict[str, str]:
        try:
            return json.loads(zlib.decompress(self._folder.read(name)))
        except (OSError, zlib.error):
            return {}

    def _set(self, path: str, entry: str) -> None:
        name = self._memo_name(path)
        with self._lock:
            self._memo(name)[path] = self._unsaved.setdefault(name, {})[path] = entry


class RememberedArrays:
    """Small arrays by name, in files that are named after their hashes."""

    PER_FILE = 1024

    def __init__(self, folder: Path) -> None:
        remove_partials(folder)
        self.folder = folder

    def recall(self, names: Collection[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for path in sorted(self.folder.glob("[!.]*")):
            with contextlib.suppress(OSError, safetensors.SafetensorError):
                file = safetensors.safe_open(path, "numpy")
                wanted = [name for name in file.offset_keys() if name in names]
                if wanted and file_digest(path).startswith(path.name):
                    found |= {name: file.get_tensor(name) for name in wanted}
        return found

    def remember(self, arrays: Mapping[str, np.ndarray]) -> None:
        items = list(arrays.items())
        for start in range(0, len(items), self.PER_FILE):
            content = safetensors.numpy.save(dict(items[start : start + self.PER_FILE]))
            Folder(self.folder).write(digest(content), content)
