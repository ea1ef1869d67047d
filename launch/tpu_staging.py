"""The user's files that a run reads, and no others, as a tree of links that is ready to upload."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from tpu_training import INPUTS

from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables import arrow
from coatt_jax.datasets.tables.buckets import Copies
from coatt_jax.datasets.tables.embedded import EmbeddedPhotos
from coatt_jax.datasets.tables.files import ARROW, name_of
from coatt_jax.datasets.tables.located import home_of, locate
from coatt_jax.datasets.tables.photos import PhotoFolder, files_below
from coatt_jax.datasets.tables.rows import Problems, Row
from coatt_jax.encoders.weights import FILES
from coatt_jax.errors import UserError, listing
from coatt_jax.storage import is_remote


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


class _HostsView(PhotoFolder):
    """A folder of the tree as a host will see it, with none of this computer's other files."""

    def __init__(self, folder: Path, root: Path) -> None:
        super().__init__(folder)
        self._root = root

    def _is_file(self, path: str) -> bool:
        return _absolute(path).is_relative_to(self._root) and super()._is_file(path)


class Staging:
    """A file keeps its whole path below the tree's root, so paths between files still hold."""

    def __init__(self, root: Path) -> None:
        self.root, self.bytes = root, 0
        self.settings: dict[str, str] = {}  # Config keys, as they must be on a host.
        self.copies: dict[str, str] = {}  # Folders on a host, and their sources in a bucket.

    def add_towers(self, key: str, names: str) -> None:
        parts = [names] if _absolute(names).is_dir() else [n.strip() for n in names.split("+")]
        folders = {name: _absolute(name) for name in parts if name and _absolute(name).is_dir()}
        for folder in folders.values():
            self._link(folder / file for file in FILES if (folder / file).is_file())
        if folders:
            self.settings[key] = "+".join(self._on_host(n) if n in folders else n for n in parts)

    def add_folder(self, key: str, location: str) -> bool:
        """Returns whether it is here and holds any file."""
        if is_remote(location):
            self.settings[key], self.copies[key] = key, location.rstrip("/")
            return False
        files = [Path(file) for file in files_below(_absolute(location))] if location else []
        if files := [file for file in files if file.is_file() and not file.name.startswith(".")]:
            self._link(files)
            self.settings[key] = self._on_host(location)
        return bool(files)

    def add_tables(self, tables: Mapping[str, str], layout: Layout) -> tuple[int, int]:
        """Returns how many photos the rows name, and the room that they and the tables take."""
        local = {split: table for split, table in tables.items() if not is_remote(table)}
        for split, table in local.items():
            path = _absolute(table)
            self._link(arrow.files_in(path, ARROW) if path.is_dir() else [path])
            self.settings[f"data.{split}"] = self._on_host(table)
        copies, embedded = Copies(layout.cache_dir), EmbeddedPhotos(layout.cache_dir).folder
        rows = locate(tables, layout, Problems(), Problems(), copies)
        sizes = {row.example.image: copies.size(row.example.image) for row in rows}
        sizes |= {r.example.image: Path(r.example.image).stat().st_size for r in rows if _exists(r)}
        size = self.bytes + sum(sizes.values())

        homes = {name_of(table): home_of(table) for table in local.values()}
        if layout.image_dir:
            homes = dict.fromkeys(map(name_of, tables.values()), Path(layout.image_dir))
        if not is_remote(layout.image_dir):
            named = [r for r in rows if r.place.table in homes and Path(r.photo).parent != embedded]
            movable = all(name_of(table) in homes for table in tables.values())
            self._add_photos(named, homes, bool(layout.image_dir), movable)
        return len(sizes), size

    def _add_photos(
        self, rows: list[Row], homes: dict[str, Path], given: bool, movable: bool
    ) -> None:
        """`homes` has each table's folder of photos. If `movable`, one above may replace them."""
        present = [row for row in rows if _exists(row)]
        self._link(Path(row.example.image) for row in present)
        folders = {(_absolute(r.example.image).parent, homes[r.place.table]) for r in present}
        if movable and not all(folder.is_relative_to(_absolute(home)) for folder, home in folders):
            top = Path(os.path.commonpath([folder for folder, _ in folders]))
            homes, given = dict.fromkeys(homes, top), True
        if given:
            self.settings["data.image_dir"] = self._on_host(next(iter(homes.values())))
        problems = []
        for table, home in homes.items():
            own = [row for row in rows if row.place.table == table]
            paths, _ = _HostsView(self._staged(home), self.root).find(row.photo for row in own)
            for row in own:
                here = Path(row.example.image).resolve() if _exists(row) else None
                if here != (Path(paths[row.photo]).resolve() if row.photo in paths else None):
                    problems.append(f"{row.place}: {row.photo[:200]!r}")
        if problems:
            raise UserError(
                f"On the TPU, these rows would not lead to the same photos:\n{listing(problems)}\n"
                "Give their paths from --config.data.image_dir, or remove them."
            )

    def _link(self, files: Iterable[Path]) -> None:
        for file in set(files):
            if not (link := self._staged(file)).is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file.resolve())
                self.bytes += file.stat().st_size

    def _staged(self, path: str | Path) -> Path:
        return Path(f"{self.root}{_absolute(path)}")

    @staticmethod
    def _on_host(path: str | Path) -> str:
        return f"{INPUTS}{_absolute(path)}"


def _exists(row: Row) -> bool:
    return os.path.isfile(row.example.image)  # noqa: PTH113 (Path.is_file raises on a long name)
