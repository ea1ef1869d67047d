"""VQA's JSON files of questions and of annotations, joined into rows."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from sys import intern
from typing import Any

from coatt_jax.datasets.lines import read_text
from coatt_jax.datasets.parsed import Rows
from coatt_jax.errors import UserError, listing

_log = logging.getLogger(__name__)

_UNANSWERED = ((), "", "", "")


def parse(files: Sequence[Path], encoding: str) -> Rows:
    """Joins a file of questions to its annotations, if it has any.

    A row is: id, image id, question, choices, answers, target, answer type, question type.
    """
    questions = _entries(files[0], "questions", _question, encoding)
    if len(files) == 1:
        return [[number, *question, *_UNANSWERED] for number, question in questions.items()]
    annotations = _entries(files[1], "annotations", _annotation, encoding)
    problems = [f"question {i} has no annotation" for i in questions if i not in annotations]
    problems += [f"annotation {i} has no question" for i in annotations if i not in questions]
    if problems:
        raise UserError(
            f"{files[0]} and {files[1].name} do not match. Take both from the same release:\n"
            + listing(problems, 5)
        )
    return [[number, *question, *annotations[number]] for number, question in questions.items()]


def _question(entry: dict[str, Any]) -> tuple:
    choices = tuple(map(intern, entry.get("multiple_choices", ())))
    return int(entry["image_id"]), intern(entry["question"]), choices


def _annotation(entry: dict[str, Any]) -> tuple:
    if not entry["answers"]:
        raise KeyError("answers")
    labels = (entry[key] for key in ("multiple_choice_answer", "answer_type", "question_type"))
    return tuple(map(intern, entry["answers"])), *map(intern, labels)


def _entries(
    path: Path, key: str, shrink: Callable[[dict[str, Any]], tuple], encoding: str
) -> dict[int, tuple]:
    """The list under `key`, by question id."""

    # Entries shrink as they are read: whole, the 4.4 million answers would take gigabytes.
    def hook(entry: dict[str, Any]) -> Any:
        if "question_id" not in entry:
            return entry.get("answer", entry)
        try:
            return int(entry["question_id"]), shrink(entry)
        except (KeyError, TypeError, ValueError) as error:
            fault = f"lacks {error}" if isinstance(error, KeyError) else "has a wrong kind of value"
            problems.append(f"question {entry['question_id']} {fault}")
            return ()

    _log.info("Reading %s", path.name)
    problems: list[str] = []
    try:
        document = json.loads(read_text(path, encoding), object_hook=hook)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Delete or replace it.") from error
    entries = document.get(key) if isinstance(document, dict) else None
    if not isinstance(entries, list) or not entries:
        raise UserError(f'{path} holds no list of "{key}". Replace it with the official file.')
    problems += [
        f"entry {position} lacks 'question_id'"
        for position, entry in enumerate(entries, 1)
        if not isinstance(entry, tuple)
    ]
    if not problems:
        counts = Counter(number for number, _ in entries)
        problems = [
            f"question {i} occurs {count} times" for i, count in counts.items() if count > 1
        ]
    if problems:
        raise UserError(f"{path} is not in VQA's format:\n{listing(problems)}")
    return dict(entries)
