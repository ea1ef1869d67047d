"""An archive of photos whose download is put off, since a bucket may hold all their features."""

import contextlib
import functools
import logging
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import fsspec

from coatt_jax.datasets.fetch.download import Source
from coatt_jax.hashes import digest
from coatt_jax.storage import Folder

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Awaited:
    """A run that does download it notes each photo's key in the bucket, for the machines to come.

    The notes are filed under the archive's checksum, so they stand for the publisher's very bytes.
    """

    source: Source
    folder: Path  # Where it would be unpacked.
    cache_dir: str
    obtain: Callable[[list[Source]], None]

    def download(self) -> None:
        self.obtain([self.source])

    def members(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of `paths` that it would provide, each with its name in the archive."""
        top = f"{self.folder}/"
        inside = tuple(f"{top}{name}/" for name in self.source.contents)
        return {p: self.source.root + p.removeprefix(top) for p in paths if p.startswith(inside)}

    def noted_keys(self, paths: Iterable[str]) -> dict[str, str]:
        notes = self._notes()
        return {path: notes[name] for path, name in self.members(paths).items() if name in notes}

    def note_keys(self, keys: Mapping[str, str]) -> None:
        notes, new = self._notes(), {name: keys[path] for path, name in self.members(keys).items()}
        if not new.items() <= notes.items():
            Folder(self.cache_dir).write_json(self._notes_name, notes | new, None)

    @property
    def _notes_name(self) -> str:
        return f"archives/{digest(f'{self.source.name} {self.source.sha256}'.encode())}.json"

    def _notes(self) -> dict[str, str]:
        with contextlib.suppress(FileNotFoundError):
            return Folder(self.cache_dir).read_json(self._notes_name)
        return {}

    def read(self, path: str) -> bytes | None:
        """One photo, read from the publisher's zip file without fetching the rest."""
        import aiohttp

        if not (name := self.members([path]).get(path)):
            return None
        try:
            return self._remote.read(name)
        except (OSError, ValueError, KeyError, zipfile.BadZipFile, aiohttp.ClientError) as error:
            _log.warning("%s could not be read from %s (%s)", name, self.source.url, error)
            return None

    @functools.cached_property
    def _remote(self) -> zipfile.ZipFile:
        web = fsspec.filesystem("http", client_kwargs={"trust_env": True})
        return zipfile.ZipFile(web.open(self.source.url, block_size=1 << 18))
