"""What the answers in a user's table mean, and which spellings are one answer."""

from collections import Counter
from collections.abc import Callable, Iterable

from coatt_jax.datasets.example import Scoring
from coatt_jax.datasets.tables.rows import Row
from coatt_jax.errors import UserError
from coatt_jax.text import answer_key, loose_key

# People agree, so that votes repeat an answer in many rows. Lists of accepted answers never do.
REPEATING_SHARE = 0.25


def meaning_of_lists(rows: list[Row], said: str) -> Scoring:
    """What the user `said`, or votes if the rows show that or it makes no difference."""
    if said != "auto":
        return "any" if said == "any" else "votes"
    lists = [(row.place, row.example.answers) for row in rows if len(row.example.answers) > 1]
    if sum(len(set(each)) < len(each) for _, each in lists) < REPEATING_SHARE * len(lists):
        for place, answers in lists:
            if 2 * min(Counter(map(loose_key, answers)).values()) < len(answers):
                raise UserError(
                    f"{place}: is each of {str(list(answers))[:80]} right, or are they people's "
                    "votes? Say which with --config.data.answer_lists=any or =votes."
                )
    return "votes"


def with_one_spelling(rows: list[Row], merge_answers: bool) -> list[Row]:
    """Types and answers in the spelling that is commonest, in training if they occur there."""
    training = [row.example for row in rows if row.split == "train"]
    others = [row.example for row in rows if row.split != "train"]
    types = _respellings(answer_key, [e.type for e in training + others])
    answers = _respellings(
        loose_key if merge_answers else str,
        *([a for e in part for a in (*e.answers, e.target) if a] for part in (training, others)),
    )
    if not types and not answers:
        return rows
    return [
        row._replace(
            example=(e := row.example)._replace(
                type=types.get(e.type, e.type),
                target=answers.get(e.target, e.target),
                answers=tuple(answers.get(each, each) for each in e.answers),
            )
        )
        for row in rows
    ]


def _respellings(key: Callable[[str], str], *groups: Iterable[str]) -> dict[str, str]:
    usual: dict[str, str] = {}
    changes = {}
    for counts in map(Counter, groups):
        for text in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
            if (chosen := usual.setdefault(key(text), text)) != text:
                changes[text] = chosen
    return changes
