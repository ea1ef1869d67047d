"""Tables that are safe to open in a spreadsheet."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from coatt_jax.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl")
MAX_SHEET_ROWS = 1_048_576
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")

Rows = Sequence[Mapping[str, Any]]


def check_output(path: Path, rows: int = 0) -> None:
    if path.suffix and path.suffix.lower() not in SUFFIXES:
        raise UserError(f"A table's name must end in one of {', '.join(SUFFIXES)}, unlike {path}.")
    if path.suffix.lower() == ".xlsx" and rows >= MAX_SHEET_ROWS:
        raise UserError(f"A workbook holds {MAX_SHEET_ROWS:,} rows. Name a .csv file instead.")


def encode(rows: Rows, suffix: str = ".csv") -> bytes:
    """The content of a file with that suffix."""
    match suffix.lower():
        case ".xlsx":
            return _workbook(rows)
        case ".json":
            return f"{json.dumps(rows, indent=1, ensure_ascii=False, default=str)}\n".encode()
        case ".jsonl":
            return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows).encode()
    text = delimited(rows, "\t" if suffix.lower() == ".tsv" else ",")
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace")


def encode_each(rows: Iterable[Mapping[str, Any]], suffix: str) -> Iterator[bytes]:
    """`encode` for rows with the same keys, as they come. Workbooks and JSON wait for all."""
    suffix = suffix.lower()
    if suffix in (".xlsx", ".json"):
        yield encode(list(rows), suffix)
    elif suffix == ".jsonl":
        yield from (encode([row], suffix) for row in rows)
    else:
        lines = delimited_each(rows, "\t" if suffix == ".tsv" else ",")
        yield from codecs.iterencode(lines, "utf-8-sig", "replace")


def delimited_each(rows: Iterable[Mapping[str, Any]], delimiter: str = ",") -> Iterator[str]:
    for i, row in enumerate(rows):
        text = delimited([row], delimiter)
        yield text.partition("\n")[2] if i else text


def delimited(rows: Rows, delimiter: str = ",") -> str:
    """With an apostrophe before what would be a formula."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(map(_guarded, row) for row in _grid(rows))
    return buffer.getvalue()


def unguarded(text: str) -> str:
    """The cell that `delimited` wrote as `text`."""
    return text[1:] if text.startswith("'") and _guarded(text[1:]) == text else text


def _grid(rows: Rows) -> list[list[Any]]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([row.get(name) for name in names] for row in rows)] if names else []


def _guarded(cell: Any) -> str:
    if isinstance(cell, list | tuple | dict):
        cell = json.dumps(cell, ensure_ascii=False, default=str)
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _workbook(rows: Rows) -> bytes:
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for y, row in enumerate(_grid(rows)):
            for x, cell in enumerate(row):
                if isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 10**15):
                    sheet.write_number(y, x, cell)
                elif cell is not None:
                    sheet.write_string(y, x, str(cell))
    return file.getvalue()
