"""All the scores of one split, as percentages."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from coatt_jax.datasets import Example, Scoring
from coatt_jax.errors import UserError
from coatt_jax.metrics import intervals
from coatt_jax.metrics.accuracy import correctness, items
from coatt_jax.metrics.answers import form
from coatt_jax.metrics.blind import BlindBaseline
from coatt_jax.metrics.wordnet import WordNet
from coatt_jax.metrics.wups import wups as pair_wups

_THRESHOLDS = (0.9, 0.0)


class _Marks(NamedTuple):
    """For each question: its credit, its photo's number and the question-only baseline's credit."""

    credit: np.ndarray
    photos: np.ndarray
    guessed: np.ndarray | None

    def accuracy(self, rows: Any) -> float | None:
        return _percent(self.credit[rows].mean()) if self.credit[rows].size else None

    def interval(self, rows: Any) -> list[float] | None:
        credit, photos = self.credit[rows], self.photos[rows]
        return list(map(_percent, intervals.of_share(credit, photos))) if credit.size else None

    def part(self, name: str, rows: Any) -> dict[str, Any]:
        return {name: self.accuracy(rows), f"{name}_interval": self.interval(rows)}


def score(
    examples: Sequence[Example],
    predictions: Sequence[str],
    scoring: Scoring,
    *,
    nouns: WordNet | None = None,
    pictures: Sequence[str] = (),
    seen: np.ndarray | None = None,
    blind: BlindBaseline | None = None,
    doubts: Sequence[Sequence[str]] | None = None,
) -> dict[str, Any]:
    """The scores that the docs list, for one prediction to each example.

    `nouns` adds WUPS. `pictures` tells which examples share a photo, if their paths do not,
    `seen` which of them have a photo that was trained on, and `doubts` why any is not sure.
    """
    if not examples:
        raise UserError("There are no answered test questions to score.")
    credit = correctness(examples, predictions, scoring)
    guessed = correctness(examples, blind.predict(examples), scoring) if blind else None
    pictures = pictures or [example.image for example in examples]
    numbers = {picture: i for i, picture in enumerate(sorted(set(pictures)))}
    marks = _Marks(credit, np.array([numbers[picture] for picture in pictures]), guessed)

    scores: dict[str, Any] = {"questions": len(examples), **marks.part("accuracy", slice(None))}
    if seen is not None:
        scores["seen_images"] = _share(seen)
        if seen.any():
            scores["questions_new_images"] = int((~seen).sum())
            scores |= marks.part("accuracy_new_images", ~seen)
    if guessed is not None:
        scores["accuracy_question_only"] = _percent(guessed.mean())
        scores["lead_over_question_only"] = _percent((credit - guessed).mean())
        lead = intervals.of_lead(credit - guessed, marks.photos)
        scores["lead_over_question_only_interval"] = list(map(_percent, lead))
    if doubts is not None:
        sure = np.array([not each for each in doubts])
        scores |= {"coverage": _share(sure), "questions_when_sure": int(sure.sum())}
        scores |= marks.part("accuracy_when_sure", sure)
        kinds = (doubt.partition(":")[0] for doubt in chain(*doubts))  # Without the named words.
        scores["questions_by_doubt"] = dict(sorted(Counter(kinds).items()))

    scores |= {"by_type": {}} | _by("type", [each.type for each in examples], marks)
    scores |= _by("question_type", [each.question_type for each in examples], marks)
    if len(set(forms := list(map(form, examples)))) > 1:
        scores |= _by("form", forms, marks)

    similar = _wups(examples, predictions, scoring, nouns) if nouns else {}
    scores |= {name: _percent(values.mean()) for name, values in similar.items()}
    single = np.array([len(example.answers) == 1 for example in examples])
    if scoring == "set" and single.any():
        scores["questions_single_answer"] = int(single.sum())
        for name, values in {"accuracy": credit, **similar}.items():
            scores[f"{name}_single_answer"] = _percent(values[single].mean())
    return scores


def _percent(share: float) -> float:
    return round(100 * float(share), 2)


def _share(chosen: np.ndarray) -> float:
    """It is 0 only if none is chosen."""
    return max(_percent(chosen.mean()), 0.01 * bool(chosen.any()))


def _by(name: str, keys: Sequence[str], marks: _Marks) -> dict[str, Any]:
    """The scores of each group of questions that share a key."""
    if not any(keys):
        return {}
    found = defaultdict(list)
    for row, key in enumerate(keys):
        found[key or "untyped"].append(row)
    groups = [(key, np.array(found[key])) for key in sorted(found)]
    scores: dict[str, Any] = {
        f"by_{name}": {key: marks.accuracy(rows) for key, rows in groups},
        f"by_{name}_interval": {key: marks.interval(rows) for key, rows in groups},
        f"questions_by_{name}": {key: len(rows) for key, rows in groups},
    }
    if marks.guessed is not None:
        guessed = {key: _percent(marks.guessed[rows].mean()) for key, rows in groups}
        scores[f"by_{name}_question_only"] = guessed
    return scores


def _wups(
    examples: Sequence[Example], predictions: Sequence[str], scoring: Scoring, nouns: WordNet
) -> dict[str, np.ndarray]:
    """Each question's WUPS at each threshold."""
    pairs = [
        (items(example.answers), items(said.split(",") if scoring == "set" else [said]))
        for example, said in zip(examples, predictions, strict=True)
    ]
    scores = {}
    for threshold in _THRESHOLDS:
        known = {pair: pair_wups(*pair, threshold, nouns) for pair in set(pairs)}
        scores[f"wups_{threshold}"] = np.array([known[pair] for pair in pairs])
    return scores
