"""Lexical support: whether training questions use each word of a question in a similar context."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from coatt_jax.text.vocabulary import WordVocabulary

MAX_QUESTIONS = 50_000  # Bounds the index's size and a lookup's time.
DISTANCE_DECAY = 0.5  # A context word's weight is its IDF times this for each word of distance.
MIN_CONTEXT = 0.3  # The share of that weight that one training question must contain.
# An open answer needs no similar context for a word that is in this many training questions.
MIN_OPEN_COUNT = 3
# A word marks an open question if it has this many questions, and at most this share is yes/no.
MIN_MARKER_COUNT, MAX_MARKER_SHARE = 20, 0.02


def _split(words: str) -> frozenset[str]:
    return frozenset(words.split())


PUNCTUATION = frozenset(",.;:!?()\"'’“”¿¡。、؟،")
# These cannot reverse a question's meaning, and so need no support.
NEUTRAL_WORDS = PUNCTUATION | _split(
    "a an the this that these it there is are was be been do does of in to and any "
    "what's it's there's that's image picture photo hi hello hey please thanks thank kindly sorry "
    "excuse i i'd me you tell know can could would wonder wondering"
)
NEGATIONS = _split("no not never none neither nor cannot without except absent missing lack")
_INTERROGATIVES = _split("what what's which where where's who who's whom whose why when how")


class Support(NamedTuple):
    score: float  # The lowest context share of any word, from 0 to 1.
    unsupported_words: list[str]
    is_open_question: bool


def find_unknown_words(words: Sequence[str], ids: Sequence[int]) -> list[str]:
    """The non-neutral `words` whose id is `UNKNOWN`."""
    pairs = zip(words, ids, strict=True)
    return [w for w, i in pairs if i == WordVocabulary.UNKNOWN and w not in NEUTRAL_WORDS]


def is_open_in_english(words: Sequence[str]) -> bool:
    """Whether the question has an interrogative word, or lists alternatives with `or`."""
    following = zip(words, [*words[1:], ""], strict=False)
    has_alternatives = any(word == "or" and after not in ("no", "not") for word, after in following)
    return has_alternatives or not _INTERROGATIVES.isdisjoint(words)


@dataclasses.dataclass(frozen=True)
class SupportIndex:
    """An inverted index: word id i occurs in `postings[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    postings: np.ndarray
    is_yes_no: np.ndarray  # For each distinct training question.

    @classmethod
    def build(
        cls, questions: Iterable[tuple[Sequence[int], bool]], vocabulary_size: int
    ) -> "SupportIndex":
        """From each training question's word ids, and whether its answer is yes or no."""
        distinct = sorted({(tuple(sorted(set(ids))), is_yes_no) for ids, is_yes_no in questions})
        distinct = distinct[:: -(-len(distinct) // MAX_QUESTIONS) or 1]
        entries = [
            (i, row)
            for row, (ids, _) in enumerate(distinct)
            for i in ids
            if i > WordVocabulary.UNKNOWN
        ]
        ids, rows = np.array(sorted(entries), np.int32).reshape(-1, 2).T
        offsets = np.searchsorted(ids, np.arange(vocabulary_size + 1)).astype(np.int32)
        return cls(offsets, rows, np.array([is_yes_no for _, is_yes_no in distinct], bool))

    def measure(self, words: Sequence[str], ids: Sequence[int], is_yes_no: bool) -> Support:
        """The support for a question, given whether the model's answer `is_yes_no`.

        A negation needs a training question with all the other words, for any answer.
        """
        content = {w: i for w, i in zip(words, ids, strict=True) if w not in NEUTRAL_WORDS}
        postings = [self.postings[self.offsets[i] : self.offsets[i + 1]] for i in content.values()]
        is_open = any(
            len(rows) >= MIN_MARKER_COUNT and self.is_yes_no[rows].mean() <= MAX_MARKER_SHARE
            for rows in postings
        )
        if unseen := [word for word, rows in zip(content, postings, strict=True) if not len(rows)]:
            return Support(0.0, unseen, is_open)
        shares, neighbours = self._compute_context_shares(postings)
        negations, others = [], set()
        for index, (word, rows, share) in enumerate(zip(content, postings, shares, strict=True)):
            if word in NEGATIONS or word.endswith(("n't", "n’t")):
                negations += [word] * bool(share < 0.999)
            elif share < MIN_CONTEXT and (is_yes_no or len(rows) < MIN_OPEN_COUNT):
                others |= {index, neighbours[index]}  # Either word of the pair may be the new one.
        named = negations or [word for index, word in enumerate(content) if index in others]
        return Support(float(min(shares, default=1)), named, is_open)

    def _compute_context_shares(self, postings: list[np.ndarray]) -> tuple[list[float], list[int]]:
        """Each word's support, and the index of the context word with the highest weight."""
        occurs = np.zeros((len(self.is_yes_no), len(postings)), bool)
        for column, rows in enumerate(postings):
            occurs[rows, column] = True
        idf = np.log((len(occurs) + 1) / np.array([len(rows) for rows in postings]))
        shares, neighbours = [], []
        for column, rows in enumerate(postings):
            weights = idf * DISTANCE_DECAY ** np.abs(np.arange(len(postings)) - column)
            weights[column] = 0
            matched = np.einsum("qw,w->q", occurs[rows], weights).max()
            shares.append(matched / weights.sum() if weights.any() else 1.0)
            neighbours.append(int(weights.argmax()))
        return shares, neighbours
