"""Tables and photos in a bucket. Those that are used are copied to the local cache."""

import functools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import fsspec

from coatt_jax.buckets import request
from coatt_jax.datasets.tables import files
from coatt_jax.datasets.tables.photos import PhotoFolder, files_below
from coatt_jax.errors import UserError
from coatt_jax.hashes import ContentHashes, digest
from coatt_jax.photos.survey import for_each
from coatt_jax.storage import Folder, atomic_file, local_cache, remove_partials, require_space

_WHOLE_BYTES = 64 << 20  # A smaller object takes one request. A larger one is streamed.
_ROOM = "set XDG_CACHE_HOME or --config.cache_dir=... to another disk"


class Copies:
    """Each object has a path in the cache. It is copied there again only if either has changed."""

    def __init__(self, cache_dir: str) -> None:
        self.root = Path(os.path.normpath(local_cache(cache_dir).absolute() / "buckets"))
        self.below = functools.cache(self._list)
        self._objects: dict[str, dict[str, Any]] = {}

    def path(self, url: str) -> Path:
        protocol, _, name = url.partition("://")
        is_bucket = protocol in fsspec.available_protocols() or protocol in fsspec.registry
        if not is_bucket or protocol.startswith("http") or ".." in name.split("/"):
            raise UserError(f"{url} is no file, and no path in a bucket such as gs://b/q.csv.")
        return self.root / protocol / name.strip("/")

    def named(self, message: str, url: str) -> str:
        """`message`, with `url` in place of its copy."""
        return message.replace(str(self.path(url)), url.rstrip("/"))

    def size(self, path: str) -> int:
        """0 unless a listing has shown it."""
        return self._objects.get(path, {}).get("size", 0)

    def table(self, url: str) -> Path:
        """The copy of a table, or of a folder's Parquet and Arrow files."""
        path = self.path(url)
        if not (found := self.below(url)):
            raise UserError(f"Cannot read {url}: No such file or directory.")
        if str(path) in found:
            files.check_file(url, self.size(str(path)))
            self.fetch([str(path)])
            return path
        path.mkdir(parents=True, exist_ok=True)
        self.fetch(name for name in found if name.lower().endswith(files.ARROW))
        return path

    def fetch(self, paths: Iterable[str]) -> None:
        """Of `paths`, those that a listing has shown."""
        wanted = {path: self._objects[path] for path in paths if path in self._objects}
        if not wanted:
            return
        copied = ContentHashes(self.root / ".versions")
        stale = [
            path
            for path, entry in wanted.items()
            if not Path(path).is_file() or copied.remembered(path) != entry["version"]
        ]
        for folder in {Path(path).parent for path in stale}:
            remove_partials(folder, ".*.partial")
        size = sum(wanted[path]["size"] for path in stale)
        require_space(self.root, size, "Copying from the bucket", _ROOM)

        def copy(path: str) -> None:
            folder, _, name = wanted[path]["url"].rpartition("/")
            with atomic_file(Path(path), durable=False) as file:
                if wanted[path]["size"] <= _WHOLE_BYTES:
                    file.write(Folder(folder).read(name))
                else:
                    with Folder(folder).open(name) as stream:
                        shutil.copyfileobj(stream, file, _WHOLE_BYTES)
            copied.remember(path, wanted[path]["version"])

        try:
            if problems := for_each(copy, stale, "Copying from the bucket")[1]:
                raise UserError(next(iter(problems.values())))
        finally:
            copied.save()

    def _list(self, url: str) -> set[str]:
        """The paths of the object at `url`, or of those below it. Other copies there go."""
        url, top = url.rstrip("/"), self.path(url)
        system, prefix = request(url, fsspec.url_to_fs, url, use_listings_cache=False)
        found = {
            f"{top}{rest}": {
                "url": url + rest,
                "size": entry["size"],
                "version": digest(repr(sorted(entry.items())).encode()),
            }
            for name, entry in request(url, system.find, prefix, detail=True).items()
            # An object's name may hold .. or end in a slash, and a file's may not.
            if not {"", ".", ".."} & set((rest := name.removeprefix(prefix)).split("/")[1:])
        }
        self._objects |= found
        for copy in files_below(top):
            if copy not in found and not copy.endswith(".partial"):
                Path(copy).unlink(missing_ok=True)
        return set(found)


class BucketPhotos(PhotoFolder):
    """Finds photos in the bucket's listing, whatever has been copied so far."""

    def __init__(self, url: str, copies: Copies) -> None:
        super().__init__(copies.path(url))
        protocol, _, name = url.partition("://")
        self.name, self._copies = url.rstrip("/"), copies
        self._bucket = f"{protocol}://{name.partition('/')[0]}/"

    def as_written(self, name: str) -> str:
        if name.startswith(self._bucket):
            name = f"{self._copies.path(self._bucket)}/{name.removeprefix(self._bucket)}"
        return os.path.normpath(super().as_written(name))

    def _is_file(self, path: str) -> bool:
        if path.startswith(f"{self.folder}/"):
            return path in self._copies.below(self.name)
        if (rest := path.removeprefix(f"{self._copies.path(self._bucket)}/")) != path:
            return path in self._copies.below(self._bucket + rest.rpartition("/")[0])
        return super()._is_file(path)

    def _walk(self) -> Iterator[str]:
        for path in sorted(self._copies.below(self.name)):
            if "/." not in path.removeprefix(str(self.folder)).rpartition("/")[0]:
                yield path
