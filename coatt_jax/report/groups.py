"""The scores by form and by type, as rows of tables."""

from typing import Any, NamedTuple

MAX_GROUPS = 70
HEADINGS = {"form": "Yes/no or open", "type": "Type", "question_type": "How the question starts"}


class Group(NamedTuple):
    name: str
    questions: int
    accuracy: float
    interval: list[float]
    question_only: float | None


class Table(NamedTuple):
    heading: str
    groups: list[Group]  # The largest first.
    left_out: int


def tables(scores: dict[str, Any]) -> list[Table]:
    """A table that would repeat another, as when the types are yes/no and open, is left out."""
    found: list[Table] = []
    for by, heading in HEADINGS.items():
        sizes = scores.get(f"questions_by_{by}", {})
        groups = [
            Group(
                name,
                sizes[name],
                scores[f"by_{by}"][name],
                scores[f"by_{by}_interval"][name],
                scores.get(f"by_{by}_question_only", {}).get(name),
            )
            for name in sorted(sizes, key=sizes.get, reverse=True)[:MAX_GROUPS]
        ]
        if groups and all(groups != table.groups for table in found):
            found.append(Table(heading, groups, len(sizes) - len(groups)))
    return found
