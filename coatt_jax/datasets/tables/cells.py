"""Cells as the text that their author saw."""

import ast
import contextlib
import datetime
import math
import re
from typing import Any

from coatt_jax.datasets.tables.json_files import DECODER
from coatt_jax.errors import UserError
from coatt_jax.text import answer_key

MAX_ANSWER_CHARACTERS = 1000

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)*\]")
_NUMBER_LIST = re.compile(r"\[[\d.\s-]+\]")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_SURROGATE = re.compile("[\ud800-\udfff]")


def cell_text(cell: Any) -> str:
    match cell:
        case str() if cell.isprintable():
            return cell.strip()
        case str() if _SURROGATE.search(cell):
            raise UserError(f"{cell[:40]!a} holds half of a character")
        case str():
            return (
                _COLOUR_CODE.sub("", cell)
                .replace("\u00a0", " ")
                .replace("\r\n", "\n")
                .strip("\0")
                .strip()
            )
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float():  # A workbook has no integers, and shows 15 digits.
            return (
                "" if math.isnan(cell) else str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
            )
        case datetime.datetime() | datetime.time():
            return str(cell).removesuffix(" 00:00:00").removesuffix(":00")
        case list() | tuple() | dict() | bytes():
            raise UserError(f"{cell!r:.40} stands where text should")
    return str(cell)


def as_list(cell: Any, plural: bool) -> list[Any] | None:
    """The items of a list, or of one that JSON, Python or NumPy printed."""
    if isinstance(cell, str) and re.match(r"\s*\[" if plural else r"""\s*\[\s*['"{]""", cell):
        return _parse_list(cell.strip())
    return list(cell) if isinstance(cell, list | tuple) else None


def cell_answers(cell: Any, plural: bool) -> list[str]:
    """The answers in a cell. Unless the column is `plural`, `[0, 1]` is one answer."""
    answers, items = [], as_list(cell, plural)
    for item in [cell] if items is None else items:
        if isinstance(item, dict):
            item = next((item[key] for key in item if str(key).lower() == "answer"), item)
        answer = cell_text(item)
        if len(answer) > MAX_ANSWER_CHARACTERS:
            raise UserError(f"an answer has more than {MAX_ANSWER_CHARACTERS:,} characters")
        if answer_key(answer):
            answers.append(answer)
    return answers


def _parse_list(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return DECODER.decode(text)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy prints ['a' 'b'], which Python would join into one string.
        if _QUOTED_LIST.fullmatch(text):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
        if _NUMBER_LIST.fullmatch(text):
            return text[1:-1].split()
        if isinstance(items := ast.literal_eval(text), list):
            return items
    raise UserError(f'cannot read the list {text[:40]!r}; write it as ["one", "two"]')
