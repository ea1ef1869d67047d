"""The rules that give an answer its doubts. docs/reference/doubt.md has the method."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from coatt_jax.metrics.answers import is_yes_or_no
from coatt_jax.text import WordVocabulary
from coatt_jax.text.support import Support, SupportIndex, find_unknown_words, is_open_in_english
from coatt_jax.vectors import dots, unit

PHOTO, QUESTION, PROBABILITY = "unfamiliar photo", "unfamiliar question", "low probability"
WORDS, FORM = "unsupported words", "wrong kind of answer"
UNCHECKED = "unchecked"  # The model was saved without an `AbstentionPolicy`.
MAX_NAMED_WORDS = 8
# A question with this cosine is a rewording, however little the training questions vary.
REWORDING_COSINE = 0.75


@dataclasses.dataclass(frozen=True)
class OutlierDetector:
    """An outlier is beyond `radius` of all `points`, measured along `axes` if given."""

    points: np.ndarray  # [points, width], of unit length.
    radius: Any = np.inf
    axes: np.ndarray | None = None

    def _project(self, vectors: np.ndarray) -> np.ndarray:
        vectors = unit(vectors.astype(np.float32))
        return vectors if self.axes is None else dots(vectors, self.axes.T)

    @functools.cached_property
    def _projected_points(self) -> tuple[np.ndarray, np.ndarray]:
        points = self._project(self.points)
        return points, (points**2).sum(1)

    def compute_distances(self, vectors: np.ndarray) -> np.ndarray:
        """From each vector to its nearest point."""
        (points, squares), x = self._projected_points, self._project(vectors)
        parts = np.split(x, range(1024, len(x), 1024))
        nearest = np.concatenate([(squares - 2 * dots(part, points)).min(1) for part in parts])
        return np.sqrt((nearest + (x**2).sum(1)).clip(0))

    def is_outlier(self, vectors: np.ndarray) -> np.ndarray:
        return self.compute_distances(vectors) > self.radius


class Prediction(NamedTuple):
    """One answered question."""

    words: Sequence[str]
    ids: Sequence[int]  # The words' own ids, with `UNKNOWN` and not a nearest word's.
    answer: str
    probability: float  # Over all the model's answers, even when there are choices.
    candidate_scores: Sequence[float] = ()  # For this answer, from each stacked candidate.


def measure_support(prediction: Prediction, index: SupportIndex | None) -> Support:
    support = Support(1.0, [], False)
    if index:
        support = index.measure(prediction.words, prediction.ids, is_yes_or_no(prediction.answer))
    is_open = support.is_open_question or is_open_in_english(prediction.words)
    return support._replace(is_open_question=is_open)


def list_question_doubts(prediction: Prediction, support: Support) -> list[str]:
    """The doubts that no probability overrides."""
    words = list(dict.fromkeys(support.unsupported_words))
    named = ", ".join(words[:MAX_NAMED_WORDS] + ["…"] * (len(words) > MAX_NAMED_WORDS))
    is_wrong_form = support.is_open_question and is_yes_or_no(prediction.answer)
    return [f"{WORDS}: {named}"] * bool(words) + [FORM] * is_wrong_form


def compute_confidence_features(prediction: Prediction, support: Support) -> np.ndarray:
    """The inputs of the confidence model. The first is the log-odds of the probability."""
    probability = np.clip(prediction.probability, 1e-4, 1 - 1e-4)
    log_odds, is_yes_no = np.log(probability / (1 - probability)), is_yes_or_no(prediction.answer)
    agreement = np.clip(prediction.candidate_scores, 0, 1)
    return np.array([log_odds, 1, is_yes_no, is_yes_no * log_odds, support.score, *agreement])


def compute_confidence(features: np.ndarray, weights: np.ndarray) -> Any:
    """The logistic regression's probability for `features` of [..., len(weights)]."""
    return 1 / (1 + np.exp(-features @ weights))


@dataclasses.dataclass(frozen=True)
class AbstentionPolicy:
    precision: float  # The percentage of sure answers that should be right.
    threshold: float  # The lowest confidence that reaches it, or above 1 if none does.
    unknown_share: float  # The highest share of unknown words, for a model without `questions`.
    photos: OutlierDetector  # On the mean of each photo's regions.
    questions: OutlierDetector | None = None  # On the text encoder's question vectors.
    support: SupportIndex | None = None
    # Logistic regression on `compute_confidence_features`. Without it, confidence is probability.
    confidence_weights: np.ndarray | None = None

    @property
    def reached(self) -> bool:
        return self.threshold <= 1

    def find_unfamiliar_questions(
        self, ids: Sequence[Sequence[int]] | np.ndarray, vectors: np.ndarray | None
    ) -> np.ndarray:
        if not self.questions or vectors is None:
            return compute_unknown_shares(ids) > self.unknown_share
        is_far = self.questions.is_outlier(vectors)
        if is_far.any():
            is_far[is_far] = self._rewordings.is_outlier(vectors[is_far])
        return is_far

    @functools.cached_property
    def _rewordings(self) -> OutlierDetector:
        assert self.questions
        return OutlierDetector(self.questions.points, (2 - 2 * REWORDING_COSINE) ** 0.5)

    def list_doubts(
        self, prediction: Prediction, is_photo_outlier: Any, is_question_outlier: Any
    ) -> list[str]:
        support, confidence = measure_support(prediction, self.support), prediction.probability
        if self.questions and not self.support:  # Format 2 has nearest-word ids, but no index.
            unknown = find_unknown_words(prediction.words, prediction.ids)
            support = support._replace(unsupported_words=unknown)
        if self.confidence_weights is not None:
            features = compute_confidence_features(prediction, support)
            confidence = compute_confidence(features, self.confidence_weights)
        return [
            *[PHOTO] * bool(is_photo_outlier),
            *[QUESTION] * bool(is_question_outlier),
            *list_question_doubts(prediction, support),
            *[PROBABILITY] * bool(confidence < self.threshold or not prediction.probability),
        ]

    def to_arrays(self) -> dict[str, Any]:
        def drop_none(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: value for name, value in fields if value is not None}

        return dataclasses.asdict(self, dict_factory=drop_none)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "AbstentionPolicy":
        fields = dict(arrays)
        for name, value in arrays.items():
            if isinstance(value, dict):
                fields[name] = (SupportIndex if name == "support" else OutlierDetector)(**value)
            elif not np.ndim(value):
                fields[name] = float(value)
        return cls(**fields)


def compute_unknown_shares(ids: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
    rows = map(np.asarray, ids)
    return np.array(
        [(x == WordVocabulary.UNKNOWN).sum() / max(np.count_nonzero(x), 1) for x in rows]
    )
