"""Files of predictions: VQA's results JSON, a table, or one answer on each line."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from coatt_jax.datasets import Example
from coatt_jax.datasets.lines import read_text
from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables import files
from coatt_jax.datasets.tables.cells import cell_text
from coatt_jax.datasets.tables.columns import USUAL_NAMES
from coatt_jax.datasets.tables.output import unguarded
from coatt_jax.datasets.tables.records import Table, column_key
from coatt_jax.errors import UserError, listing

_FORMAT = '[{"question_id": 0, "answer": "red"}, ...]'
_COLUMNS = {
    "answer": ["predicted_answer", "prediction", "predicted", "answer"],
    "id": ["question_id", "id", "qid"],
    "question": USUAL_NAMES["question"],
    "image": USUAL_NAMES["image"],
}
_ID_FIRST = re.compile(r'\s*"?-?\d+(?:\.0)?"?\s*([,;\t|])')


def as_results(examples: Sequence[Example], predictions: Sequence[str]) -> list[dict[str, Any]]:
    """The predictions in the form that VQA's evaluation server takes."""
    pairs = zip(examples, predictions, strict=True)
    return [{"question_id": example.id, "answer": answer} for example, answer in pairs]


def as_rows(
    examples: Sequence[Example], *, with_ids: bool = True, **ours: Sequence[Any]
) -> list[dict[str, Any]]:
    """Each example's own columns, then `ours`. An own one with such a name gets `own_` first."""
    taken = set(map(column_key, ours))
    rows = []
    for i, e in enumerate(examples):
        answer = e.answers[0] if len(e.answers) == 1 else e.answers or None
        own = e.cells or {
            "image": e.image,
            "question": e.question,
            "answer": answer,
            "type": e.type,
        }
        row = {"question_id": e.id} if with_ids and "questionid" not in map(column_key, own) else {}
        row |= {f"own_{k}" if column_key(k) in taken else k: cell for k, cell in own.items()}
        rows.append(row | {name: values[i] for name, values in ours.items()})
    return rows


def read_predictions(path: str | Path, examples: Sequence[Example], layout: Layout) -> list[str]:
    """The file's answer to each example, in the examples' order."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix in (*files.WORKBOOKS, *files.ARROW, ".jsonl", ".ndjson"):
        return _from_table(path, files.open_table(path, layout, _header_score), examples)
    text = read_text(path, layout.encoding)
    if suffix == ".json" or "".join(text[:200].split()).startswith(("[{", '{"')):
        return _match(path, _parse(path, text), examples)
    lines = text.removesuffix("\n").split("\n") if text else []
    # A blank line is an empty answer, except past the last question.
    while len(lines) > len(examples) and not lines[-1].strip():
        lines.pop()
    if suffix in files.DELIMITED and text.strip():
        table = files.open_table(path, layout, _header_score)
        if _header_score(table.header) == 2:
            return _from_table(path, table, examples)
    filled = [line for line in lines if line.strip()]
    if filled and all(numbered := [_ID_FIRST.match(line) for line in filled]):
        rows = list(csv.reader(filled, delimiter=numbered[0][1], skipinitialspace=True))  # type: ignore[index]
        # In a text file, lines such as `1,000` are answers unless their numbers are the ids.
        if suffix in (".csv", ".tsv") or sorted(_id(r[0]) for r in rows) == _ids(examples):
            if any(any(row[2:]) for row in rows):
                raise UserError(
                    f"{path} has over two columns. Give it a header: question_id,answer."
                )
            return _match(path, [(_id(row[0]), "".join(row[1:]).strip()) for row in rows], examples)
    if suffix in (".csv", ".tsv"):
        rows = list(csv.reader(lines, delimiter="," if suffix == ".csv" else "\t"))
        if rows and all(len(row) > 1 for row in rows):
            raise UserError(f"{path} has several columns. Give it a header: question_id,answer.")
        lines = [row[0] if len(row) == 1 else line for row, line in zip(rows, lines, strict=False)]
    if len(lines) == len(examples) + 1 and "answer" in _roles(lines[:1]):
        lines = lines[1:]
    return _in_order(path, [line.strip() for line in lines], examples)


def _roles(header: Iterable[Any]) -> dict[str, str]:
    names = {column_key(name[:200]): name for name in header if isinstance(name, str)}
    found = {r: [names[k] for k in map(column_key, _COLUMNS[r]) if k in names] for r in _COLUMNS}
    return {role: present[0] for role, present in found.items() if present}


def _header_score(cells: Iterable[Any]) -> int:
    cells = list(cells)
    return ("answer" in _roles(cells)) * (1 + (len(cells) > 1))


def _id(text: str) -> str:
    return text.strip().removesuffix(".0")


def _ids(examples: Sequence[Example]) -> list[str]:
    return sorted(str(example.id) for example in examples)


def _from_table(path: Path, table: Table, examples: Sequence[Example]) -> list[str]:
    """By id if the questions agree, or else by photo and question, ignoring further rows."""
    roles, rows = _roles(table.header), []
    if "answer" not in roles:
        raise UserError(f"{path} needs a column of answers: {', '.join(_COLUMNS['answer'])}.")
    for number, cells in table.records:
        if isinstance(cells, str):
            raise UserError(f"{path}, {table.unit} {number}: {cells}.")
        rows.append({role: unguarded(cell_text(cells.get(name))) for role, name in roles.items()})
    by_id = {_id(row.get("id", "")): row for row in rows}
    same_ids = len(by_id) == len(rows) and sorted(by_id) == _ids(examples)
    if "question" not in roles and "id" not in roles:
        return _in_order(path, [row["answer"] for row in rows], examples)
    if "question" not in roles:
        return _match(path, [(_id(row["id"]), row["answer"]) for row in rows], examples)

    def about(image: str, question: str, folders: int = 0) -> tuple[str, ...]:
        *above, name = PureWindowsPath(image.casefold()).parts or [""]
        photo = (*above[len(above) - folders :], name.rsplit(".", 1)[0])
        return (*photo, question) if "image" in roles else (question,)

    ordered = [by_id[str(e.id)] for e in examples] if same_ids else rows
    if len(rows) == len(examples) and all(
        about(row.get("image", ""), row["question"]) == about(e.image, e.question)
        or (same_ids and row["question"] == e.question and not Path(row.get("image", "")).is_file())
        for row, e in zip(ordered, examples, strict=True)
    ):
        return [row["answer"] for row in ordered]
    said = defaultdict(set)
    for row in rows:
        for folders in (0, 1):
            said[about(row.get("image", ""), row["question"], folders)].add(row["answer"])
    found = [
        said.get(about(e.image, e.question, 1)) or said[about(e.image, e.question)]
        for e in examples
    ]
    if problems := [
        f"{len(answers) or 'no'} answers to {e.question[:60]!r} about {e.image}"
        for e, answers in zip(examples, found, strict=True)
        if len(answers) != 1
    ]:
        raise UserError(f"{path} must answer each test question once:\n{listing(problems, 5)}")
    return [next(iter(answers)) for answers in found]


def _in_order(path: Path, answers: list[str], examples: Sequence[Example]) -> list[str]:
    if len(answers) != len(examples):
        raise UserError(
            f"{path} has {len(answers):,} lines, and the test split has {len(examples):,} "
            f"questions. Give one answer a line in the split's order, or JSON such as {_FORMAT}."
        )
    return answers


def _parse(path: Path, text: str) -> list[tuple[str, str]]:
    """Each entry's id and answer. Numbers are kept as they were written."""
    try:
        entries = json.loads(text, parse_int=str, parse_float=str)
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). It should be {_FORMAT}.") from error
    if not isinstance(entries, list):
        raise UserError(f"{path} must hold a list, such as {_FORMAT}.")
    problems = [
        f"entry {number}: {str(entry)[:80]}"
        for number, entry in enumerate(entries, 1)
        if not isinstance(entry, dict)
        or not all(isinstance(entry.get(key), str) for key in ("question_id", "answer"))
    ]
    if problems:
        raise UserError(
            f"Each entry of {path} needs an id and one answer, as in {_FORMAT}:\n"
            + listing(problems, 5)
        )
    return [(entry["question_id"], entry["answer"]) for entry in entries]


def _match(path: Path, entries: list[tuple[str, str]], examples: Sequence[Example]) -> list[str]:
    wanted = Counter(str(example.id) for example in examples)
    given = Counter(question for question, _ in entries)
    faults = {
        "missing from the file": [i for i in wanted if i not in given],
        "not in the test split": [i for i in given if i not in wanted],
        "given more than once": [i for i, count in given.items() if count > 1],
    }
    problems = [
        f"{len(ids):,} {fault}: {', '.join(ids[:5])}{', ...' if len(ids) > 5 else ''}"
        for fault, ids in faults.items()
        if ids
    ]
    if problems:
        raise UserError(
            f"The question ids in {path} must be those of the test split's {len(examples):,} "
            f"questions, once each. Check that --config names the right data.\n{listing(problems)}"
        )
    answers = dict(entries)
    return [answers[str(example.id)] for example in examples]
