"""CSV, TSV and workbooks: grids of cells, in which the header has to be found."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from coatt_jax.datasets.tables.columns import is_numbered_answer
from coatt_jax.datasets.tables.records import Record, Table, column_key
from coatt_jax.datasets.tables.workbooks import read_sheets
from coatt_jax.errors import UserError

MAX_TITLE_ROWS = 100

HeaderScore = Callable[[Iterable[Any]], int]  # How much a row looks like the header: 0, 1 or 2.
_Line = tuple[int, list[Any] | str]  # Its number, then its cells or what is wrong with it.


def delimited(text: str, score: HeaderScore) -> Table:
    """The delimiter is the one under which a row looks like a header."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a photo.
    lines = [f"{line}\n" for line in text.split("\n")]
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    delimiters = (declared[1] if declared else "") + ",;\t|"
    headers = {mark: _header(_split(lines, mark), score) for mark in delimiters.replace('"', "")}
    best = max(headers, key=lambda mark: (headers[mark].score, len(headers[mark].names)))
    return _table(headers[best], _split(lines, best))


def _split(lines: Sequence[str], delimiter: str) -> Iterator[_Line]:
    """After a stray quotation mark it goes on at the next line, so no row is swallowed."""
    done = 0
    while done < len(lines):
        start, rest = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                yield done + 1, cells
                done = start + reader.line_num
        except csv.Error as error:
            done += 1
            if delimiter == "\t":  # Most programs write TSV with no quoting.
                yield done, lines[done - 1].rstrip("\n").split("\t")
            else:
                yield done, f"a quotation mark is out of place ({error})"


def workbook(path: Path, max_bytes: int, score: HeaderScore) -> Table:
    sheets = read_sheets(path, max_bytes)
    headers = {name: _header(enumerate(rows, 1), score) for name, rows in sheets.items()}
    if len(usable := [name for name in headers if headers[name].score == 2]) > 1:
        raise UserError(
            f"{path}: the sheets {', '.join(map(repr, usable))} all hold questions. Save each as "
            "its own file, or join them into one sheet with a split column."
        )
    best = max(headers, key=lambda name: headers[name].score, default="")
    if not sheets.get(best):
        raise UserError(f"{path} is empty.")
    return _table(headers[best], enumerate(sheets[best], 1))


class _Header(NamedTuple):
    score: int
    line: int
    names: list[str]


def _is_blank(cells: Iterable[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells)


def _header(rows: Iterable[_Line], score: HeaderScore) -> _Header:
    """The first row that looks most like a header. Those above it are titles."""
    filled = ((n, cells) for n, cells in rows if isinstance(cells, list) and not _is_blank(cells))
    best = _Header(-1, 0, [])
    for line, cells in islice(filled, MAX_TITLE_ROWS + 1):
        if (found := score(cells)) > best.score:
            best = _Header(found, line, [str(cell).strip() for cell in cells])
        if found == 2:
            break
    return best


def _table(header: _Header, rows: Iterable[_Line]) -> Table:
    keys = [column_key(name) for name in header.names]

    def fits(cells: list[Any]) -> bool:
        """Empty cells may trail, and further answers may be left off."""
        absent = keys[len(cells) :]
        return _is_blank(cells[len(keys) :]) and all(not k or is_numbered_answer(k) for k in absent)

    def records() -> Iterator[Record]:
        for line, cells in rows:
            if line <= header.line or _is_blank(cells):
                continue
            if isinstance(cells, str):
                yield line, cells
            elif len(cells) != len(keys) and not fits(cells):
                hint = "; quote any cell that holds the delimiter" * (len(cells) > len(keys))
                yield line, f"{len(cells)} fields where the header has {len(keys)}{hint}"
            # Files that were joined end to end repeat their header.
            elif any(column_key(str(c)[:200]) != key for c, key in zip(cells, keys, strict=False)):
                yield line, dict(zip(header.names, cells, strict=False))

    return Table(header.names, records())
