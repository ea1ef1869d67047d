"""Which columns of a user's table hold the photo, the question, the answers and the rest."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables.records import column_key
from coatt_jax.errors import UserError

# Where a table has several of a role's names, the first wins: a file name says more than an id.
USUAL_NAMES = {
    "image": [
        "image_path",
        "file_path",
        "file_name",
        "image_file",
        "image_filename",
        "image_name",
        "img_name",
        "image",
        "img",
        "photo",
        "picture",
        "images",
        "image_base64",
        "image_id",
        "img_id",
        "img_path",
        "image_url",
    ],
    "question": ["question", "questions", "question_text"],
    "type": ["type", "question_type", "answer_type"],
    "split": ["split"],
}


def _candidates(role: str, layout: Layout) -> list[str]:
    chosen = layout.column(role)
    return [chosen] if chosen else USUAL_NAMES[role]


def _find(role: str, keys: Sequence[str], layout: Layout) -> str | None:
    return next((key for key in map(column_key, _candidates(role, layout)) if key in keys), None)


def has_column(role: str, names: Iterable[str], layout: Layout) -> bool:
    return _find(role, list(map(column_key, names)), layout) is not None


def header_score(cells: Iterable[object], layout: Layout) -> int:
    """How many of the image and question columns a row names. A header names both."""
    names = [cell for cell in cells if isinstance(cell, str) and len(cell) < 200]
    return sum(has_column(role, names, layout) for role in ("image", "question"))


def is_numbered_answer(key: str) -> bool:
    return re.fullmatch(r"answer\d+", key) is not None


@dataclass(frozen=True)
class Columns:
    """Column keys; None where the table has no such column."""

    images: list[str]  # All that may hold the photo, the likeliest first.
    question: str
    answers: list[str]
    type: str | None
    split: str | None
    id: str | None


def find_columns(header: Sequence[str], layout: Layout, where: str, main: bool) -> Columns:
    """Every column that the config names must be in the `main` table, the one to train on."""
    keys = [column_key(name) for name in header]

    def lacks(role: str, names: Sequence[str]) -> UserError:
        present = ", ".join(repr(name[:40]) for name in header[:20] if name.strip())
        return UserError(
            f"{where}: no {role} column ({', '.join(names)}) among {present or 'no columns'}. "
            f"Give the table a header, or name the column with --config.data.{role}_column=..."
        )

    found = {role: _find(role, keys, layout) for role in USUAL_NAMES}
    image, question = found["image"], found["question"]
    if image is None or question is None:
        role = "question" if question is None else "image"
        raise lacks(role, _candidates(role, layout))
    for role in "type", "split":
        if main and layout.column(role) and found[role] is None:
            raise lacks(role, _candidates(role, layout))
    answers = _answer_columns(keys, layout.answer_column, where)
    if main and not answers:
        raise lacks("answer", [layout.answer_column or "answer, answers, answer1"])
    for key in *found.values(), *answers, "questionid":
        if key and keys.count(key) > 1:
            raise UserError(
                f"{where}: {keys.count(key)} columns are named {header[keys.index(key)]!r}. "
                "Rename or delete the others. Several answers go in answer1, answer2, ..."
            )
    question_id = "questionid" if "questionid" in keys else None
    images = [key for key in map(column_key, _candidates("image", layout)) if key in keys]
    return Columns(images, question, answers, found["type"], found["split"], question_id)


def _answer_columns(keys: Sequence[str], chosen: str, where: str) -> list[str]:
    if chosen:
        wanted = [column_key(chosen)]
        if wanted[0] not in keys:
            wanted = [column_key(name) for name in chosen.split(",")]
        return wanted if set(wanted) <= set(keys) else []
    numbered = [key for key in keys if is_numbered_answer(key)]
    plain = [key for key in ("answer", "answers") if key in keys]
    if plain and {"answer0", "answer1"} & set(numbered):
        raise UserError(
            f"{where}: beside {plain[0]!r}, the columns {', '.join(numbered)} may be further "
            "answers or mere choices. Name those to learn from, parted by commas, with "
            "--config.data.answer_column=..."
        )
    return plain + numbered
