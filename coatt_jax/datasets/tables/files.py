"""Opens a table of any kind, on the disk or in memory, as flat records."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from coatt_jax.datasets.lines import read_text
from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables import grids, json_files, nested
from coatt_jax.datasets.tables.columns import header_score
from coatt_jax.datasets.tables.records import Cells, Table
from coatt_jax.errors import UserError
from coatt_jax.storage import is_remote

MAX_TABLE_BYTES = 500_000_000
DELIMITED, JSON = (".csv", ".tsv", ".tab", ".txt"), (".json", ".jsonl", ".ndjson")
WORKBOOKS, ARROW = (".xlsx", ".xlsm"), (".parquet", ".pq", ".arrow", ".feather")
# Rows that are streamed have the columns of this many first ones.
SAMPLE = 64

# A path, a DataFrame, a list of dicts or a Hugging Face dataset.
TableSource = Any


def path_of(source: TableSource) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def in_bucket(source: TableSource) -> bool:
    return isinstance(source, str) and is_remote(source)


def name_of(source: TableSource) -> str:
    """Empty for a table in memory."""
    return source if in_bucket(source) else str(path_of(source) or "")


def check_file(name: str, size: int) -> None:
    suffix = Path(name).suffix.lower()
    if suffix not in DELIMITED + JSON + WORKBOOKS + ARROW:
        raise UserError(
            f"{name}: a table must be a .csv, .tsv, .jsonl, .json, .xlsx, .parquet or .arrow file."
        )
    if size > MAX_TABLE_BYTES and suffix not in ARROW:
        raise UserError(
            f"{name} holds {size / 1e6:,.0f} MB, and a table may hold {MAX_TABLE_BYTES / 1e6:.0f}. "
            "Save it as Parquet, or remove the columns or rows that you do not need."
        )


def open_table(
    source: TableSource, layout: Layout, score: grids.HeaderScore | None = None
) -> Table:
    """`score` finds the header. By default, that is a row which names a photo and a question."""
    path, score = path_of(source), score or functools.partial(header_score, layout=layout)
    if path is None:
        records = enumerate(_in_memory(source))
        sample = None if isinstance(source, list | tuple) else SAMPLE
        return Table.of(nested.flattened(records, layout), "row", sample)
    suffix = path.suffix.lower()
    try:
        size = path.stat().st_size
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if suffix in ARROW or path.is_dir():
        from coatt_jax.datasets.tables import arrow

        return Table.of(
            nested.flattened(enumerate(arrow.read(path, ARROW), 1), layout), "row", SAMPLE
        )
    check_file(str(path), size)
    if suffix in WORKBOOKS:
        return grids.workbook(path, MAX_TABLE_BYTES, score)
    text = read_text(path, layout.encoding)
    if text.lstrip().startswith("```"):  # Pasted from a chat or a README.
        text = re.sub(r"(?m)^```\w*[ \t]*$", "", text)
    if not text.strip():
        raise UserError(f"{path} is empty.")
    if suffix in DELIMITED:
        return grids.delimited(text, score)

    def is_row(value: Any) -> bool:
        _, cells = next(nested.flattened([(0, value if isinstance(value, dict) else "")], layout))
        return isinstance(cells, dict) and score(cells) == 2

    found, unit = json_files.read(text, path, is_row)
    return Table.of(nested.flattened(found, layout), unit)


def _in_memory(table: Any) -> Iterator[Cells | str]:
    """Their libraries are not imported: whoever has such a table has done that."""
    rows: Iterable[Any] = table
    if isinstance(table, Mapping):
        if not all(hasattr(split, "with_format") for split in table.values()):
            raise UserError("A dict is no table. Give a list with one dict for each question.")
        rows = ({**row, "split": name} for name in table for row in _in_memory(table[name]))  # type: ignore[dict-item]
    elif hasattr(table, "with_format"):  # As Arrow, so that its photos are not decoded.
        from coatt_jax.datasets.tables import arrow

        rows = arrow.rows(table.with_format("arrow").iter(arrow.BATCH))
    elif hasattr(table, "itertuples"):
        values = table.astype(object).where(table.notna(), None).itertuples(index=False, name=None)
        rows = (dict(zip(table.columns, row, strict=True)) for row in values)
    elif not isinstance(table, Iterable) or isinstance(table, bytes):
        raise UserError(
            "A table is a path, a DataFrame, a list of dicts or a Hugging Face dataset."
        )
    for row in rows:
        yield (
            {str(k): _plain(v) for k, v in row.items()}
            if isinstance(row, Mapping)
            else "not a dict"
        )


def _plain(cell: Any) -> Any:
    """NumPy's numbers and vectors as Python's. Larger arrays are photos."""
    return cell.tolist() if getattr(cell, "ndim", 2) < 2 else cell
