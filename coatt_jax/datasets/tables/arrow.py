"""Parquet and Arrow files, and what Hugging Face `datasets` saves, a few rows at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from coatt_jax.datasets.tables.records import SPLITS, Cells
from coatt_jax.errors import UserError

BATCH = 64


def read(path: Path, suffixes: tuple[str, ...]) -> Iterator[Cells]:
    """A folder's rows get the split that their file or its folder is named after."""
    files = files_in(path, suffixes) if path.is_dir() else [path]
    splits = [_split_named(str(file.relative_to(path))) for file in files]
    for file, split in zip(files, splits, strict=True):
        named = {"split": split} if len(set(splits)) > 1 else {}
        try:
            yield from (row | named for row in rows(_batches(file)))
        except (pa.ArrowException, OSError) as error:
            raise UserError(
                f"{file} is damaged or is no Parquet or Arrow file ({error})."
            ) from error


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """`datasets` leaves the results of `map` and `filter` beside the data, as cache-*.arrow."""
    found = sorted(
        file
        for pattern in ("*", "*/*", "*/*/*")
        for file in folder.glob(pattern)
        if file.suffix.lower() in suffixes
        and not any(part.startswith((".", "cache-")) for part in file.relative_to(folder).parts)
    )
    if not found:
        raise UserError(
            f"{folder} is a folder with no Parquet or Arrow file. Name the table in it."
        )
    return found


def _split_named(name: str) -> str:
    words = re.findall("[a-z]+", name.lower())
    return next((word for word in words if word in SPLITS), name.partition("/")[0].split("-")[0])


def _batches(file: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(file)) as source:
        magic = source.read(4)
        source.seek(0)
        if magic == b"PAR1":
            # Without a buffer, a whole row group of photos would be read at once.
            parquet = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
            yield from parquet.iter_batches(BATCH, use_threads=False)
        elif magic == b"ARRO":
            indexed = pa.ipc.open_file(source)
            yield from map(indexed.get_batch, range(indexed.num_record_batches))
        else:
            yield from pa.ipc.open_stream(source)


def rows(batches: Iterable[Any]) -> Iterator[Cells]:
    """Class labels are given by name, and short floats as they would be printed."""
    labels = None
    for batch in batches:
        labels = _class_names(batch.schema) if labels is None else labels
        for i, field in enumerate(batch.schema):
            if field.type == pa.float32():
                batch = batch.set_column(i, field.name, batch.column(i).cast(pa.string()))
        for start in range(0, len(batch), BATCH):
            for row in batch.slice(start, BATCH).to_pylist():
                yield row | {name: _named(row[name], labels[name]) for name in labels.keys() & row}


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    inner = {name: f.get("feature", f) for name, f in features.items() if isinstance(f, dict)}
    return {name: f["names"] for name, f in inner.items() if f.get("_type") == "ClassLabel"}


def _named(label: Any, names: list[str]) -> Any:
    if isinstance(label, list):
        return [_named(each, names) for each in label]
    return None if label is None or label < 0 else names[label]
