"""JSON lists, JSON Lines, and the objects that pandas and others wrap their rows in."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from coatt_jax.datasets.tables.records import SPLITS, Record
from coatt_jax.errors import UserError

# Numbers stay as they were written. NaN is how pandas writes an empty cell.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)

# Two things that people add to JSON by hand, and that can mean nothing else.
_COMMENT_LINE = re.compile(r"^[ \t]*(//|#).*", re.MULTILINE)
_LAST_COMMA = r",(?=\s*[\]}])"
_LIST_START = re.compile(r"\s*\[\s*")
_SEPARATOR = re.compile(r"\s*([,:]?)\s*")


def read(text: str, path: Path, is_row: Callable[[Any], bool]) -> tuple[list[Record], str]:
    """The records, and whether they are numbered by line or by row."""
    text, unit = _COMMENT_LINE.sub("", text).rstrip(), "line"
    if re.search(_LAST_COMMA, text):
        text = re.sub(rf'("(?:[^"\\\n]|\\.)*+")|{_LAST_COMMA}', r"\1", text)
    try:
        if start := _LIST_START.match(text):
            values = _items(text, start.end(), whole=True)
        elif _is_one_object(text):
            values, unit = _unwrapped(text, path, is_row)
        else:
            values = _lines(text)
        records = [(number, _record(value)) for number, value in values]
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except RecursionError as error:
        raise UserError(f"{path}: the JSON is nested too deeply.") from error
    if not any(isinstance(cells, dict) for _, cells in records):
        raise UserError(f'{path} must hold a list of {{"image": ...}} objects, or one a line.')
    return records, unit


def _record(value: Any) -> dict[str, Any] | str:
    if isinstance(value, json.JSONDecodeError):
        return f"not valid JSON ({value.msg}, at column {value.colno})"
    return value if isinstance(value, dict) else "not a JSON object"


def _is_one_object(text: str) -> bool:
    """It is alone on its line, or it opens a line that does not close it."""
    first, _, rest = text.lstrip().partition("\n")
    return first.startswith("{") and (
        not rest or first.count("{") > first.count("}") and first.rstrip().endswith(("{", "[", ","))
    )


def _unwrapped(text: str, path: Path, is_row: Callable[[Any], bool]) -> tuple[Iterator, str]:
    whole = DECODER.decode(text)
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        rows = (dict(zip(whole["columns"], row, strict=False)) for row in whole["data"])
        return enumerate(rows, 1), "row"
    if whole and all(isinstance(value, dict) for value in whole.values()):
        if is_row(next(iter(whole.values()))) and not is_row(whole):
            return enumerate(whole.values(), 1), "row"
        index = dict.fromkeys(key for column in whole.values() for key in column)
        return enumerate(({name: whole[name].get(i) for name in whole} for i in index), 1), "row"
    lists = [name for name, v in whole.items() if isinstance(v, list) and any(map(is_row, v[:20]))]
    if not lists and not is_row(whole):  # Any other list, so that the error can name its columns.
        lists = [name for name, value in whole.items() if isinstance(value, list) and value][-1:]
    if not lists:
        return iter([(1, whole)]), "line"
    by_split = all(name.lower() in SPLITS for name in lists) and len(lists) > 1
    if len(lists) > 1 and not by_split:
        raise UserError(
            f"{path}: {', '.join(map(repr, lists))} all hold questions. Save each as its own file."
        )
    return (
        (line, {**row, "split": name} if by_split and isinstance(row, dict) else row)
        for name, start in _members(text)
        if name in lists
        for line, row in _items(text, _after(text, start + 1))
    ), "line"


def _after(text: str, position: int) -> int:
    separator = _SEPARATOR.match(text, position)
    assert separator
    return separator.end()


def _members(text: str) -> Iterator[tuple[str, int]]:
    """Each name in a valid object, and where its value starts."""
    position = _after(text, text.index("{") + 1)
    while text[position] != "}":
        name, position = DECODER.raw_decode(text, position)
        yield name, _after(text, position)
        position = _after(text, DECODER.raw_decode(text, _after(text, position))[1])


def _lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.lstrip("\ufeff").strip().removesuffix(","):
            try:
                yield number, DECODER.decode(line)
            except json.JSONDecodeError as error:
                yield number, error


def _items(text: str, position: int, whole: bool = False) -> Iterator[tuple[int, Any]]:
    """Decodes a list item by item, since `json.loads` would not tell their lines."""
    line, counted, more = 1, 0, True
    while more and not text.startswith("]", position):
        line, counted = line + text.count("\n", counted, position), position
        value, end = DECODER.raw_decode(text, position)
        yield line, value
        position = _after(text, end)
        more = "," in text[end:position]
    if whole and text[position:] != "]":
        raise json.JSONDecodeError("Expecting ',' or the end of the list", text, position)
