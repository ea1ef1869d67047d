"""The rows of one table, checked."""

import contextlib
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from coatt_jax.datasets.example import Example
from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables.cells import as_list, cell_answers, cell_text
from coatt_jax.datasets.tables.columns import Columns, find_columns
from coatt_jax.datasets.tables.embedded import EmbeddedPhotos, is_embedded
from coatt_jax.datasets.tables.files import TableSource, open_table
from coatt_jax.datasets.tables.records import SPLITS, Cells, column_key
from coatt_jax.errors import UserError, listing
from coatt_jax.text import check_question

MAX_TABLE_ROWS = 2_000_000


class Place(NamedTuple):
    table: str
    number: int
    unit: str

    def __str__(self) -> str:
        return f"{self.table}, {self.unit} {self.number}"


class Row(NamedTuple):
    place: Place
    split: str
    id: str | None  # As written; None where the table has no question_id column.
    photo: str  # As written, or the path that an embedded one was given.
    example: Example


@dataclass
class Problems:
    """What is wrong with the rows of all the tables that one command reads."""

    found: dict[tuple[Place, str], None] = field(default_factory=dict)

    def add(self, place: Place, cause: str) -> None:
        self.found[place, cause] = None

    def settle(self, skip: bool, usable: bool) -> list[str]:
        """Refuses the bad rows, or returns a note about them if they may be skipped."""
        if not self.found:
            return []
        lines = listing([f"{place}: {cause}" for place, cause in sorted(self.found)])
        count = f"{len(self.found):,} bad row{'s' * (len(self.found) > 1)}"
        if skip and usable:
            return [f"Skipped {count}:\n{lines}"]
        remedy = "Correct them, or leave them out with --config.data.skip_bad_rows=True."
        if not usable:
            remedy = "No row is usable. Check the columns, and --config.data.image_dir=..."
        raise UserError(f"{count}:\n{lines}\n{remedy}")


def read_rows(
    source: TableSource,
    name: str,
    split: str,
    layout: Layout,
    problems: Problems,
    embedded: EmbeddedPhotos,
) -> list[Row]:
    """Only in the training table does a split column overrule `split`."""
    table = open_table(source, layout)
    if not table.header:
        raise UserError(f"{name} has no rows.")
    columns = find_columns(table.header, layout, name, main=split == "train")
    names = {column_key(column): column for column in table.header}
    count = 0
    rows: list[Row] = []
    for count, (number, record) in enumerate(table.records, 1):
        if max(count, len(rows) + 1) > MAX_TABLE_ROWS:
            raise UserError(f"{name} has more than the {MAX_TABLE_ROWS:,} rows that a table may.")
        place = Place(name, number, table.unit)
        try:
            if isinstance(record, str):
                raise UserError(record)
            for cells in _one_for_each_question(_by_key(record), columns):
                example = _example(cells, columns, _photo(cells, columns, embedded), names)
                own_split = _split(cells, columns) if split == "train" else split
                written_id = cell_text(cells.get(columns.id)) if columns.id else None
                rows.append(Row(place, own_split, written_id, example.image, example))
        except UserError as error:
            problems.add(place, str(error))
            while rows and rows[-1].place is place:
                rows.pop()
    if not count:
        raise UserError(f"{name} has a header and no rows.")
    return rows


def _by_key(record: Cells) -> Cells:
    cells: Cells = {}
    for name, cell in record.items():
        first = cells.setdefault(key := column_key(name), cell)
        if first is not cell and key.startswith(("image", "question", "answer")) and first != cell:
            raise UserError(f"two values for {name!r}")
    return cells


def _one_for_each_question(cells: Cells, columns: Columns) -> Iterator[Cells]:
    """A list of questions has lists of its length beside it. Other cells hold for all of them."""
    questions = None
    with contextlib.suppress(UserError):  # A question may itself begin with a bracket.
        questions = as_list(cells.get(columns.question), plural=False)
    if questions is None:
        yield cells
        return
    lists = {columns.question: questions}
    for key in cells.keys() - lists.keys():
        with contextlib.suppress(UserError):
            if (items := as_list(cells[key], plural=True)) and len(items) == len(questions):
                lists[key] = items
    for key in columns.answers:
        if key not in lists and cells.get(key) not in (None, "", []) and len(questions) != 1:
            raise UserError(f"there are {len(questions)} questions, and not as many answers")
    if not questions:
        raise UserError("the list of questions is empty")
    for i in range(len(questions)):
        yield cells | {key: items[i] for key, items in lists.items()}


def _photo(cells: Cells, columns: Columns, embedded: EmbeddedPhotos) -> str:
    """A photo in the row comes before a name for one."""
    offered = [cells.get(key) for key in columns.images]
    offered = [c[0] if isinstance(c, list) and len(c) == 1 else c for c in offered]
    for cell in offered:
        if is_embedded(cell):
            return embedded.path(cell)
    cell = offered[0].get("path") if isinstance(offered[0], dict) else offered[0]
    if not (name := os.fspath(cell) if isinstance(cell, Path) else cell_text(cell)):
        raise UserError("no photo is named")
    return name


def _example(cells: Cells, columns: Columns, photo: str, names: dict[str, str]) -> Example:
    check_question(question := cell_text(cells.get(columns.question)))
    given = {key: cell_answers(cells.get(key), key == "answers") for key in columns.answers}
    # Beside everybody's answers, `answer` is the agreed one and no further vote.
    agreed = given.pop("answer", []) if given.get("answers") else []
    answers = tuple(answer for cell in given.values() for answer in cell)
    kind = cell_text(cells.get(columns.type)) if columns.type else ""
    own = {names.get(key, key): _light(cell) for key, cell in cells.items()}
    own[names[columns.images[0]]] = own.get(names[columns.images[0]]) or photo
    return Example(0, photo, question, answers, agreed[0] if agreed else "", kind, cells=own)


def _light(cell: Any) -> Any:
    """The cell without any photo that it holds."""
    if isinstance(cell, list) and any(map(is_embedded, cell)):
        return None
    if isinstance(cell, dict) and "bytes" in cell:
        return cell.get("path")
    return None if is_embedded(cell) else cell


def _split(cells: Cells, columns: Columns) -> str:
    name = cell_text(cells.get(columns.split)) if columns.split else "train"
    key = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.lower())))
    if key not in SPLITS:
        raise UserError(f"the split is {name[:40]!r}, not train, val or test")
    return SPLITS[key]
