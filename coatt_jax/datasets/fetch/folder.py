"""The folder that holds a data set, and how what it lacks gets there."""

import contextlib
import logging
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import requests

from coatt_jax.datasets.fetch.archives import MORE_ROOM, unpack
from coatt_jax.datasets.fetch.awaited import Awaited
from coatt_jax.datasets.fetch.download import Source, download, partial_path
from coatt_jax.datasets.settings import Origin
from coatt_jax.errors import UserError, listing
from coatt_jax.hashes import digest
from coatt_jax.locks import in_turn
from coatt_jax.storage import is_remote, local_cache, readable, require_space

_log = logging.getLogger(__name__)


class PendingSource(NamedTuple):
    """A source that `DataFolder.obtain` would install in `directory`."""

    source: Source
    directory: Path
    download_bytes: int  # 0 if the archive is on the disk and only has to be unpacked.


class DataFolder:
    """A data set's folder. If it is read-only, what it lacks goes to an annex in the cache."""

    def __init__(self, location: str, name: str, cache_dir: str, may_download: bool) -> None:
        if is_remote(location):
            raise UserError(f"{location} is not a local folder. Copy it to a disk, or mount it.")
        cache = local_cache(cache_dir).absolute() / "data"
        self.path = Path(location).expanduser().absolute() if location else cache / name
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Name the folder that holds the data.")
        key = digest(os.fsencode(self.path))[:12]
        self._annex = cache / f"{name}-{key}"
        self.writable = self._annex if _is_read_only(self.path) else self.path
        self.may_download, self.cache_dir = may_download, cache_dir

    @classmethod
    def of(cls, origin: Origin, name: str = "") -> "DataFolder":
        """`data.dir`, or else the folder in the cache called `name` or after the data set."""
        return cls(origin.dir, name or origin.name, origin.cache_dir, origin.download)

    def __truediv__(self, name: str) -> Path:
        """Where `name` is, or where it will be written."""
        found = (f / name for f in (self.path, self._annex) if _is_filled(f / name))
        return next(found, self.writable / name)

    def has(self, name: str) -> bool:
        return _is_filled(self / name)

    def obtain(self, sources: Sequence[Source]) -> None:
        """Unpacks or downloads, in order, each source whose contents are not here.

        A folder with anything in it counts as present: it may be the user's own selection.
        """
        if not self.list_pending(sources):
            return
        with locked(self.writable):
            if absent := self.absent(sources):
                self._announce(absent)
            for source in self._missing(sources):
                try:
                    self._install(source)
                except requests.RequestException as error:
                    cause = f"{source.url} could not be downloaded ({_reason(error)})"
                    raise UserError(
                        f"{self._advice(cause, self.absent(sources))}\n"
                        "Or run the command again when online: downloads resume."
                    ) from error

    def list_pending(self, sources: Sequence[Source]) -> list[PendingSource]:
        """What `obtain` would do. Writes nothing, and refuses a download that is not allowed."""
        absent = self.absent(sources)
        if absent and not self.may_download:
            raise UserError(self._advice("data.download is off", absent))
        return [
            PendingSource(
                source, self.writable, self._count_bytes_left(source) * (source in absent)
            )
            for source in self._missing(sources)
        ]

    def _count_bytes_left(self, source: Source) -> int:
        path = self._download_path(source)
        with contextlib.suppress(FileNotFoundError):
            return max(0, source.size - partial_path(path).stat().st_size)
        return 0 if path.exists() else source.size

    def obtain_photos(self, sources: Sequence[Source]) -> tuple[Awaited, ...]:
        """Like `obtain`, but with a cache in a bucket it returns what it would have to download."""
        later = self.absent(sources) if self.may_download and is_remote(self.cache_dir) else []
        self.obtain([source for source in sources if source not in later])
        return tuple(Awaited(each, self.writable, self.cache_dir, self.obtain) for each in later)

    def _missing(self, sources: Sequence[Source]) -> list[Source]:
        return [source for source in sources if not all(map(self.has, source.provides))]

    def absent(self, sources: Sequence[Source]) -> list[Source]:
        """The missing sources that are not here as an archive either."""
        return [source for source in self._missing(sources) if not self.has(source.name)]

    def _download_path(self, source: Source) -> Path:
        """An archive is hidden, so that one left by a stopped run is not taken for the user's."""
        return self.writable / (f".{source.name}" if source.contents else source.name)

    def _announce(self, sources: Sequence[Source]) -> None:
        total = sum(source.size for source in sources)
        names = ", ".join(source.name for source in sources)
        _log.info("Downloading about %s to %s: %s", readable(total), self.writable, names)
        # An archive and its contents are both on the disk while it is unpacked.
        needed = sum(map(self._count_bytes_left, sources)) + max(source.size for source in sources)
        require_space(self.writable, needed, "Downloading and unpacking", MORE_ROOM)

    def _install(self, source: Source) -> None:
        wanted = [name for name in source.contents if not self.has(name)]
        if self.has(source.name):
            unpack(self / source.name, wanted, self.writable, source.root)
            return
        path = self._download_path(source)
        if not path.exists():
            download(source, path)
        if source.contents:
            unpack(path, wanted, self.writable, source.root)
            path.unlink()

    def _advice(self, cause: str, sources: Sequence[Source]) -> str:
        lines = [
            f"{source.url} (about {readable(source.size)})"
            + (f", as it is or unpacked to {', '.join(source.contents)}" if source.contents else "")
            for source in sources
        ]
        return f"Files are missing, and {cause}. Put these in {self.path}:\n{listing(lines)}"


def locked(folder: Path) -> contextlib.AbstractContextManager[object]:
    """Creates `folder`, and keeps other processes that would fill it waiting."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create {folder}: {error.strerror}. Please {MORE_ROOM}") from error
    return in_turn(folder)


def _is_filled(path: Path) -> bool:
    if not path.is_dir():
        return path.exists()
    with os.scandir(path) as entries:
        return any(entries)


def _is_read_only(folder: Path) -> bool:
    """The mode is asked too, because `os.access` lets root write anywhere."""
    return folder.exists() and not (
        os.access(folder, os.W_OK) and folder.stat().st_mode & stat.S_IWUSR
    )


def _reason(error: requests.RequestException) -> str:
    return str(error) if isinstance(error, requests.HTTPError) else "the connection failed"
