"""What a model says about one question."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Candidate(NamedTuple):
    answer: str
    probability: float


@dataclass(frozen=True)
class Answer:
    """Ranked answers, and where the model looked.

    The attention maps are keyed by level: "word", "phrase" and "question" for co-attention.
    ABC-CNN has one image map, "question", and no word weights; the baselines have neither.
    Each map sums to 1.
    """

    question: str
    ranked: list[Candidate]  # The likeliest first.
    words: list[str]  # The question as the model read it.
    unknown_words: list[str]  # Those of `words` that training never saw.
    image_attention: dict[str, np.ndarray]  # Rows × columns, stretched over the whole photo.
    word_attention: dict[str, np.ndarray]  # One weight for each of `words`.
    cut_words: int = 0  # How many at the question's end were past the model's limit, and unread.
    image: Any = field(default=None, compare=False)  # As it was given.
    doubts: list[str] = field(default_factory=list)  # Why it should not be believed.
    evidence: np.ndarray | None = None  # Like an image map: where the photo supports the answer.

    def __repr__(self) -> str:
        cut = f", cut_words={self.cut_words}" if self.cut_words else ""
        doubts = f", doubts={self.doubts}" if self.doubts else ""
        return f"Answer({self.answer!r}, probability={self.probability:.2f}{doubts}{cut})"

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        from coatt_jax.report.picture import encode_picture

        return None if self.image is None else encode_picture(self.image, self, "png")

    @property
    def answer(self) -> str:
        return self.ranked[0].answer

    @property
    def probability(self) -> float:
        return self.ranked[0].probability

    @property
    def sure(self) -> bool:
        return not self.doubts

    def to_json(self, attention: bool = False) -> dict[str, Any]:
        """Plain lists and dictionaries, as the command line and the HTTP API print them."""
        plain: dict[str, Any] = {
            "question": self.question,
            "answers": [candidate._asdict() for candidate in self.ranked],
            "sure": self.sure,
            "doubts": self.doubts,
            "words": self.words,
            "unknown_words": self.unknown_words,
            "cut_words": self.cut_words,
        }
        if attention:
            plain["evidence"] = None if self.evidence is None else self.evidence.tolist()
            plain["image_attention"] = {k: v.tolist() for k, v in self.image_attention.items()}
            plain["word_attention"] = {k: v.tolist() for k, v in self.word_attention.items()}
        return plain
