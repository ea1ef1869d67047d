"""From a question's text to word ids and, with a text encoder, a contextual vector per word."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.features.texts import stored_readings
from coatt_jax.pipeline.corpus import Corpus, Split, pad
from coatt_jax.text import WordVocabulary
from coatt_jax.vectors import dots, own_parts, unit

MAX_PROTOTYPES = 4000  # An unknown word can take the id of one of this many most frequent words.
MIN_COSINE = 0.35
RANK_PENALTY = 0.04  # Times the log of a word's frequency rank, subtracted from its cosine.
CONTEXT_SHARE = 0.7  # This multiple of the question's mean vector is subtracted from a word's.

Words = list[str]
EncodeWords = Callable[[Sequence[Words]], Sequence[np.ndarray]]


def find_nearest_token_ids(cosines: Any) -> Any:
    """Ids for unknown words, from their cosines with the prototypes, in NumPy or JAX."""
    nearest = (cosines - RANK_PENALTY * np.log1p(np.arange(cosines.shape[1]))[None]).argmax(1)
    xp = cosines.__array_namespace__()
    is_similar = xp.take_along_axis(cosines, nearest[:, None], axis=1)[:, 0] > MIN_COSINE
    return is_similar * nearest + ~is_similar * WordVocabulary.UNKNOWN


def compute_prototypes(
    vocabulary: WordVocabulary, questions: Sequence[Words], states: Sequence[np.ndarray]
) -> np.ndarray:
    """[ids, text]: each frequent word's mean direction over the training `questions`."""
    sums = np.zeros((min(len(vocabulary), MAX_PROTOTYPES), states[0].shape[1]), np.float32)
    for question, each in zip(questions, states, strict=True):
        ids = np.array(vocabulary.encode(question))
        is_frequent = (ids > vocabulary.UNKNOWN) & (ids < len(sums))
        np.add.at(sums, ids[is_frequent], own_parts(each, CONTEXT_SHARE)[is_frequent])
    return unit(sums).astype(np.float16)


class Question(NamedTuple):
    words: Words
    ids: list[int]
    states: np.ndarray | None
    cut: int  # The number of words past `max_words`.


@dataclasses.dataclass(frozen=True)
class QuestionEncoder:
    """Without a `text_encoder`, a word is its id alone."""

    words: WordVocabulary
    max_words: int
    text_encoder: TextEncoder | None = None
    prototypes: np.ndarray | None = None

    def tokenize(self, text: str) -> Words:
        return self.words.tokenize(text) or ["?"]

    def encode_texts(self, texts: Sequence[str]) -> list[Question]:
        encode = self.text_encoder.read if self.text_encoder else None
        return self.encode_words(list(map(self.tokenize, texts)), encode)

    def encode_words(self, questions: list[Words], encode: EncodeWords | None) -> list[Question]:
        kept = [words[: self.max_words] for words in questions]
        all_states: Sequence[Any] = encode(kept) if encode else [None] * len(kept)
        return [
            Question(words, self._look_up_ids(words, states), states, len(whole) - len(words))
            for whole, words, states in zip(questions, kept, all_states, strict=True)
        ]

    def encode_split(self, split: Split, questions: list[Words], encode: EncodeWords) -> Split:
        """`split` with the ids and states of `questions`, one for each of its rows."""
        encoded = self.encode_words(questions, encode)
        states: list[Any] = [each.states for each in encoded]
        return dataclasses.replace(split, tokens=pad([each.ids for each in encoded]), states=states)

    def encode_corpus(
        self, corpus: Corpus, cache_dir: str, check_stop: Callable[[], None]
    ) -> Corpus:
        """Adds the text encoder's states to every split, through the cache in `cache_dir`."""
        if not self.text_encoder:
            return corpus
        encode = make_cached_encoder(self.text_encoder, cache_dir, check_stop)
        splits = {
            name: self.encode_split(
                split, [self.tokenize(each.question) for each in split.examples], encode
            )
            for name, split in corpus.splits.items()
        }
        return dataclasses.replace(corpus, splits=splits)

    def _look_up_ids(self, words: Words, states: np.ndarray | None) -> list[int]:
        ids = np.array(self.words.encode(words))
        if states is not None and (is_unknown := ids == self.words.UNKNOWN).any():
            directions = own_parts(states, CONTEXT_SHARE)[is_unknown]
            ids[is_unknown] = find_nearest_token_ids(dots(directions, self._float32_prototypes))
        return ids.tolist()

    @functools.cached_property
    def _float32_prototypes(self) -> np.ndarray:
        return np.asarray(self.prototypes, np.float32)


def make_cached_encoder(
    text_encoder: TextEncoder, cache_dir: str, check_stop: Callable[[], None]
) -> EncodeWords:
    return functools.partial(
        stored_readings, encoder=text_encoder, cache_dir=cache_dir, check_stop=check_stop
    )
