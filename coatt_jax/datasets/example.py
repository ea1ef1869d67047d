"""What every reader yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from coatt_jax.datasets.fetch.awaited import Awaited
from coatt_jax.photos.survey import Photo

Scoring = Literal["exact", "set", "votes", "any", "vqa"]
"""What an example's `answers` mean.

exact: there is one answer.
set:   together they are one answer, in any order (DAQUAR).
votes: each is one person's answer, in a user's file; a row may have just one.
any:   each is an accepted answer, in a user's file.
vqa:   ten people's answers, scored by the official VQA rules.
"""


class Example(NamedTuple):
    """One question about one image."""

    id: int  # The source's question id, or the position in its split from 0.
    image: str  # The path of the image file.
    question: str
    answers: tuple[str, ...] = ()  # Empty in an unanswered split.
    target: str = ""  # The one answer to train on, where the source names it (VQA).
    type: str = ""  # The key in `by_type`.
    question_type: str = ""  # VQA's finer key, in `by_question_type`.
    choices: tuple[str, ...] = ()  # The candidates of a multiple-choice question.
    cells: dict[str, Any] | None = None  # Its row of a user's table, by the columns' own names.


@dataclass(frozen=True)
class Dataset:
    """The splits of one source. `val` chooses the checkpoint; `test` chooses nothing."""

    name: str
    scoring: Scoring
    train: list[Example]
    val: list[Example]
    test: list[Example]
    unanswered: dict[str, list[Example]] = field(default_factory=dict)
    wups: bool = False  # Whether the answers are English nouns that WUPS can score.
    notes: tuple[str, ...] = ()  # What the summary should tell the user, such as skipped rows.
    own_val: bool = False  # Whether the source names its validation rows, not to be trained on.
    photos: dict[str, Photo] = field(default_factory=dict, compare=False)  # Those read so far.
    awaited: tuple[Awaited, ...] = field(default=(), compare=False)  # Photos not yet downloaded.

    def photo(self, example: Example) -> str | bytes:
        """Its file, or its bytes from the publisher if no run on this host has needed the file."""
        remote = () if Path(example.image).exists() else self.awaited
        return next(filter(None, (each.read(example.image) for each in remote)), example.image)

    @property
    def splits(self) -> dict[str, list[Example]]:
        return {"train": self.train, "val": self.val, "test": self.test, **self.unanswered}
