"""report.html: one file that needs no network and no scripts."""

import operator
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from PIL import Image

from coatt_jax.datasets import Example
from coatt_jax.errors import UserError
from coatt_jax.inference.answer import Answer
from coatt_jax.inference.scored import Scored, TrainingSummary, leading
from coatt_jax.metrics import answers, coverage, verdict
from coatt_jax.photos.decoding import ImageSource, load_image
from coatt_jax.pipeline.summary import WARNING
from coatt_jax.report import chart, groups, heat, markup
from coatt_jax.report.turns import by_turns

EXAMPLES_EACH, CONFUSIONS, SUSPECTS = 6, 12, 20
PHOTO_SIDE, THUMBNAIL_SIDE = 288, 160
SUSPECTS_FILE = "suspect_labels.csv"
SPLITS = {"test": "test", "val": "validation"}
CURVES = {
    "Loss": {"loss": "training"},
    "Accuracy (%)": {"train_accuracy": "training", "val_accuracy": "validation"},
}

Source = Callable[[Example], ImageSource]


class Case(NamedTuple):
    example: Example
    said: str
    answer: Answer
    photo: Image.Image | None


def render(
    name: str,
    about: str,
    scored: dict[str, Scored],
    explain: Callable[[list[int], list[Image.Image | None]], list[Answer]],
    training: TrainingSummary = TrainingSummary(),  # noqa: B008 (it is immutable)
    notes: Sequence[str] = (),
    source: Source = operator.attrgetter("image"),
) -> str:
    """`explain` answers the few rows of the leading split that are shown, given their photos."""
    split, found, credit, scores = scored[leading(scored)]
    assert credit is not None and scores
    examples, (history, suspects, leaderboards) = split.examples, training

    right, wrong = (np.flatnonzero(credit == each).tolist() for each in (1, 0))
    shown = _varied(examples, right) + _varied(examples, wrong)
    cases: dict[str, list[Case]] = {"right": [], "wrong": []}
    photos = [_photo(source, examples[i], PHOTO_SIDE) for i in shown]
    for i, answer, photo in zip(shown, explain(shown, photos), photos, strict=True):
        case = Case(examples[i], found.answers[i], answer, photo)
        cases["right" if credit[i] else "wrong"].append(case)
    mistakes = answers.confusions([examples[i] for i in wrong], [found.answers[i] for i in wrong])
    curve = coverage.curve(found.confidence, credit, found.doubts)
    return markup.fill(
        "report.html",
        name=name,
        about=about,
        splits={label: scored[key].scores for key, label in SPLITS.items() if key in scored},
        verdict=verdict,
        tables=groups.tables(scores),
        curve=curve,
        curve_chart=chart.precision_by_coverage(curve, scores),
        curves={each: chart.by_epoch(history, each, CURVES[each]) for each in CURVES if history},
        confusions=mistakes.most_common(CONFUSIONS),
        mistakes=len(wrong),
        leaderboards=leaderboards,
        suspects=suspects,
        suspects_file=SUSPECTS_FILE,
        shown_suspects=[
            (each, PurePath(each.example.image).name, _photo(source, each.example, THUMBNAIL_SIDE))
            for each in (suspects.rows[:SUSPECTS] if suspects else ())
        ],
        gallery=cases,
        expected=answers.expected,
        # Shared photos are told of at the top, and beside each score that they affect.
        notes=[note for note in notes if not note.startswith(WARNING)],
    )


def _varied(examples: Sequence[Example], rows: list[int]) -> list[int]:
    """A seeded random sample that takes the question types in turn."""
    shuffled = np.random.default_rng(0).permutation(rows).tolist()
    return by_turns(shuffled, lambda row: examples[row].type)[:EXAMPLES_EACH]


def _photo(source: Source, example: Example, side: int) -> Image.Image | None:
    try:
        return heat.fit(load_image(source(example), at_least=side), side, side)
    except UserError:  # Stored features outlive their photos.
        return None
