"""Records that hold their questions inside them, as one flat row for each question."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from coatt_jax.datasets.settings import Layout
from coatt_jax.datasets.tables.columns import has_column
from coatt_jax.datasets.tables.records import Cells, Record

_IMAGE_TOKEN = re.compile(r"</?image(?:[ _]?\d+)?>")


def flattened(records: Iterable[Record], layout: Layout) -> Iterator[Record]:
    for number, cells in records:
        try:
            rows: Any = [cells] if isinstance(cells, str) else flatten(cells, layout)
        except (AttributeError, KeyError, TypeError) as error:
            rows = [f"a conversation or an annotation is not in its usual form ({error})"]
        yield from ((number, row) for row in rows or ["there is no question"])


def flatten(cells: Cells, layout: Layout) -> list[Cells]:
    if isinstance(cells.get("data"), dict):
        return _label_studio(cells, layout)
    for name, items in cells.items():
        if isinstance(items, list) and items and isinstance(items[0], dict):
            rest = {key: value for key, value in cells.items() if key != name}
            if {"from", "role"} & items[0].keys() and not has_column("question", rest, layout):
                return _conversation(rest, items)
            if has_column("question", items[0], layout):
                return [rest | item for item in items]
    return [cells]


def _conversation(rest: Cells, turns: list[Cells]) -> list[Cells]:
    """LLaVA's turns of `from` and `value`, or a chat's of `role` and `content`."""
    rows: list[Cells] = []
    for turn in turns:
        speaker, said = (
            turn.get("from") or turn["role"],
            turn.get("value", turn.get("content")) or "",
        )
        if isinstance(said, list):
            said = " ".join(part.get("text") or "" for part in said)
        if speaker.lower() in ("human", "user"):
            rows.append({**rest, "question": _IMAGE_TOKEN.sub("", said).strip(), "answer": None})
        elif speaker.lower() != "system" and rows:
            rows[-1]["answer"] = said
    return rows


def _label_studio(task: Cells, layout: Layout) -> list[Cells]:
    """Each control is a column, and each annotation that was not cancelled gives it an answer."""
    data, rows = task["data"], {}
    given: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for annotation in task.get("annotations") or task.get("completions") or ():
        said = {} if annotation.get("was_cancelled") else _controls(annotation["result"])
        typed = next((key for key in said if has_column("question", key[:1], layout)), None)
        question = ("question", said.pop(typed)[0]) if typed else ("", "")
        for (control, about), values in said.items():
            # With several questions in a task, each control points at the text that it answers.
            pointed = not typed and not has_column("question", data, layout) and about in data
            given[("question", data[about]) if pointed else question][control] += values
    for (name, text), controls in given.items():
        lone = len(controls) == 1 and not layout.answer_column
        answers = {"answer" if lone else control: said for control, said in controls.items()}
        rows[text] = data | answers | ({name: text} if name else {})
    return list(rows.values()) or [data]


def _controls(results: list[Cells]) -> dict[tuple[str, str], list[Any]]:
    """What was typed or chosen, by the control's name and that of what it is about."""
    said = {}
    for result in results:
        value = result.get("value", {})
        content: Any = next(
            (value[key] for key in ("text", "choices", "number") if key in value), []
        )
        if content != [] and "labels" not in value:
            listed = content if isinstance(content, list) else [content]
            said[result["from_name"], result.get("to_name", "")] = listed
    return said
