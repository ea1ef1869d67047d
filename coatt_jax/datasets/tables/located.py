"""The rows of several tables, on a disk or in a bucket, each with the path of its photo."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables.buckets import BucketPhotos, Copies
from coatt_jax.datasets.tables.embedded import EmbeddedPhotos
from coatt_jax.datasets.tables.files import TableSource, in_bucket, name_of, path_of
from coatt_jax.datasets.tables.photos import PhotoFolder
from coatt_jax.datasets.tables.rows import Problems, Row, read_rows
from coatt_jax.errors import UserError


def read_all(
    tables: Mapping[str, TableSource], layout: Layout, problems: Problems, missing: Problems
) -> list[Row]:
    """A row whose photo is `missing` keeps the path that the table gives."""
    copies = Copies(layout.cache_dir)
    rows = locate(tables, layout, problems, missing, copies)
    copies.fetch(row.example.image for row in rows)
    return rows


def locate(
    tables: Mapping[str, TableSource],
    layout: Layout,
    problems: Problems,
    missing: Problems,
    copies: Copies,
    embedded: EmbeddedPhotos | None = None,
) -> list[Row]:
    """As `read_all`, except that photos in a bucket are only found."""
    rows: list[Row] = []
    embedded = embedded or EmbeddedPhotos(layout.cache_dir)

    @functools.cache
    def photos_in(home: str) -> PhotoFolder:
        return BucketPhotos(home, copies) if in_bucket(home) else PhotoFolder(Path(home))

    for split, source in tables.items():
        name = name_of(source) or f"The {split} table"
        # A table with a split column may be named three times.
        if any(row.split == split and row.place.table == name for row in rows):
            continue
        if in_bucket(source):
            try:
                copy = copies.table(source)
                own = read_rows(copy, name, split, layout, problems, embedded)
            except UserError as error:
                raise UserError(copies.named(str(error), source)) from error
            home = source if copy.is_dir() else source.rpartition("/")[0]
        else:
            own, home = read_rows(source, name, split, layout, problems, embedded), home_of(source)
        folder = photos_in(os.fspath(layout.image_dir or home))
        paths, causes = folder.find(row.photo for row in own if row.photo not in embedded.unwritten)
        for row in own:
            if row.photo in causes:
                missing.add(row.place, causes[row.photo])
            path = paths.get(row.photo) or folder.as_written(row.photo)
            rows.append(row._replace(example=row.example._replace(image=path)))
    return rows


def home_of(source: TableSource) -> Path:
    """Where a local table's photos are, unless a folder is named."""
    file = path_of(source)
    return Path() if file is None else file if file.is_dir() else file.parent
