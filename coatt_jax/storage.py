"""Folders on a disk or in a bucket, used only in ways that a bucket allows.

A bucket has no append, lock or rename, but an object appears whole or not at all. Writes to a
disk are given the same guarantee, so callers need not know which they have.
"""

import contextlib
import glob
import io
import json
import os
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import fsspec
import psutil

from coatt_jax import buckets
from coatt_jax.errors import UserError

ABANDONED_SECONDS = 24 * 3600


def is_remote(location: str) -> bool:
    return "://" in location


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coatt_jax"


def local_cache(cache_dir: str) -> Path:
    """This host's cache: `cache_dir` itself, or the default one if that is in a bucket."""
    return default_cache() if is_remote(cache_dir) else Path(cache_dir).expanduser()


def readable(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def require_space(folder: Path, size: int, purpose: str, remedy: str) -> None:
    """Refuses to go on unless the disk that holds `folder` has `size` bytes free."""
    folder = folder.absolute()
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    if free < size:
        raise UserError(
            f"{purpose} needs {readable(size)} in {folder}, and {readable(free)} is free. "
            f"Free some space, or {remedy}."
        )


class Folder:
    """A local folder, or one behind a URL such as `gs://bucket/runs/a`."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location).rstrip("/") or "/"
        self.local = None if is_remote(self.location) else Path(location).expanduser().absolute()
        # Other hosts write here too, so a remembered listing would go stale.
        self._fs, self._root = self._ask(
            fsspec.url_to_fs, str(self.local or self.location), use_listings_cache=False
        )

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}")

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _ask(self, action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if self.local:
            return action(*arguments, **options)
        return buckets.request(self.location, action, *arguments, **options)

    def exists(self, name: str) -> bool:
        return self._ask(self._fs.exists, self._path(name))

    def sizes(self) -> dict[str, int]:
        """The size of every file at any depth, by its relative name."""
        found = self._ask(self._fs.find, self._root, detail=True)
        return {path[len(self._root) + 1 :]: info["size"] for path, info in found.items()}

    def open(self, name: str) -> IO[bytes]:
        file = self._ask(self._fs.open, self._path(name), "rb")
        return file if self.local else io.BufferedReader(buckets.Stream(self.location, file))

    def read(self, name: str) -> bytes:
        return self._ask(self._fs.cat_file, self._path(name))

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise UserError(f"{self}/{name} is damaged ({error}). Restore or delete it.") from error

    def write(self, name: str, content: bytes | memoryview) -> None:
        """Creates or replaces a file, which appears whole or not at all."""
        if self.local:
            with atomic_file(self.local / name) as file:
                file.write(content)
            return
        try:
            self._ask(self._fs.pipe_file, self._path(name), bytes(content))
        except FileNotFoundError as error:
            raise UserError(f"The bucket of {self} does not exist. Create it first.") from error

    def write_json(self, name: str, value: Any, indent: int | None = 2) -> None:
        self.write(name, f"{json.dumps(value, indent=indent, ensure_ascii=False)}\n".encode())

    def remove(self, name: str) -> None:
        """Removes one file, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self._ask(self._fs.rm_file, self._path(name))

    def clear(self) -> None:
        """Removes the folder and all that it holds."""
        if self.local is None:
            for name in self.sizes():
                self.remove(name)
        elif self.local.exists():
            shutil.rmtree(self.local)


@contextlib.contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """A local file that takes the place of `path` once it is complete.

    Unless it is `durable`, a power cut may still leave it short.
    """
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.{_host()}-{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def remove_partials(folder: Path, pattern: str = "**/.*.partial") -> None:
    """Removes what killed writers left: at once if they ran on this host, or else after a day."""
    for partial in folder.glob(pattern):
        host, _, process = partial.stem.rpartition(".")[2].partition("-")
        with contextlib.suppress(OSError):
            dead = host == _host() and process.isdecimal() and not psutil.pid_exists(int(process))
            if dead or partial.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                partial.unlink()


def write_output(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Writes a file that the user named, whole or in pieces."""
    remove_partials(path.parent, f".{glob.escape(path.name)}.*.partial")
    try:
        with atomic_file(path) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
