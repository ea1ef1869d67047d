"""The question-only baseline: ridge regression on TF-IDF vectors of words and pairs of words."""

import dataclasses
import itertools
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from coatt_jax.datasets import Example
from coatt_jax.text import AnswerVocabulary, tokenize

# These bound its time to about a second, and its size to 2 MB, on any data set.
MAX_ROWS, MAX_TERMS, MAX_ANSWERS, TERMS_IN_A_QUESTION = 30_000, 2048, 512, 48
RIDGE = 3.0  # On validation data this matches logistic regression to within 2 points.


@dataclasses.dataclass(frozen=True)
class BlindBaseline:
    terms: np.ndarray  # Sorted hashes.
    rarity: np.ndarray
    weights: np.ndarray  # [terms, answers]
    answers: list[str]

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> "BlindBaseline":
        examples = examples[:: -(-len(examples) // MAX_ROWS)]
        answers = AnswerVocabulary.build((a for e in examples for a in e.answers), MAX_ANSWERS)
        questions = [_terms(example.question) for example in examples]
        common = sorted(Counter(itertools.chain(*questions)).most_common(MAX_TERMS))
        terms, counts = np.array(common, np.int64).T
        rarity = 1 + np.log((1 + len(examples)) / (1 + counts), dtype=np.float32)
        places, values = _vectors(questions, terms, rarity)

        size = len(terms)
        gram = RIDGE * np.eye(size).ravel()
        for place, value in zip(places.T, values.T, strict=True):
            rows = np.flatnonzero(value)
            np.add.at(
                gram, place[rows, None] * size + places[rows], value[rows, None] * values[rows]
            )
        shares = [
            (row, label, 1 / len(example.answers))
            for row, example in enumerate(examples)
            for label in map(answers.index, example.answers)
            if label is not None
        ]
        rows, labels, share = map(np.array, zip(*shares, strict=True))
        sums = np.zeros((size, len(answers)))
        np.add.at(sums, (places[rows], labels[:, None]), values[rows] * share[:, None])
        weights = np.linalg.solve(gram.reshape(size, size), sums)
        return cls(terms, rarity, weights.astype(np.float16), answers.answers)

    def predict(self, examples: Sequence[Example]) -> list[str]:
        weights, vocabulary = self.weights.astype(np.float32), AnswerVocabulary(self.answers)
        asked = list(dict.fromkeys((example.question, example.choices) for example in examples))
        places, values = _vectors([_terms(text) for text, _ in asked], self.terms, self.rarity)
        said = {}
        for (text, choices), place, value in zip(asked, places, values, strict=True):
            scores = value @ weights[place]
            offered = [
                -np.inf if (i := vocabulary.index(c)) is None else scores[i] for c in choices
            ]
            said[text, choices] = (
                choices[np.argmax(offered)] if choices else self.answers[scores.argmax()]
            )
        return [said[example.question, example.choices] for example in examples]


def _terms(question: str) -> list[int]:
    """The empty word is in every question, and so learns how common each answer is."""
    words = ["", *tokenize(question)]
    terms = dict.fromkeys([*words, *map(" ".join, itertools.pairwise(words))])
    return [zlib.crc32(term.encode()) for term in itertools.islice(terms, TERMS_IN_A_QUESTION)]


def _vectors(
    questions: list[list[int]], terms: np.ndarray, rarity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sparse unit vectors: [questions, slots] places among `terms`, and their values."""
    lengths = np.array([len(question) for question in questions])
    hashes = np.full((len(questions), lengths.max()), -1)
    hashes[np.arange(lengths.max()) < lengths[:, None]] = list(itertools.chain(*questions))
    places = np.searchsorted(terms, hashes).clip(max=len(terms) - 1)
    values = np.where(terms[places] == hashes, rarity[places], 0)
    return places, values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9)
