"""A data set as arrays of ids."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from coatt_jax.datasets import Dataset, Example
from coatt_jax.datasets.parsed import collector_paused
from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.photos.survey import Photo
from coatt_jax.text import AnswerVocabulary, WordVocabulary


@dataclasses.dataclass(frozen=True)
class Split:
    """One row for each example. Only the training split has labels."""

    examples: list[Example]
    tokens: np.ndarray  # [questions, words], padded with zeros.
    images: np.ndarray  # [questions], into `Corpus.images`.
    cut: int  # How many questions were longer than the limit.
    labels: np.ndarray  # [questions, targets], into the answer vocabulary.
    weights: np.ndarray  # [questions, targets]; each row sums to 1.
    states: list[np.ndarray] | None = None  # From a text encoder: [words, width] for each row.
    folds: np.ndarray | None = None  # [questions]: which member of an ensemble never saw the row.
    wordings: int = 1  # How many times the rows are repeated, in other words.

    def take(self, rows: np.ndarray) -> "Split":
        columns = {k: x for k, x in vars(self).items() if isinstance(x, np.ndarray | list)}
        taken = {
            k: [x[i] for i in rows] if isinstance(x, list) else x[rows] for k, x in columns.items()
        }
        return dataclasses.replace(self, **taken, wordings=1)  # type: ignore[arg-type]

    def as_written(self) -> "Split":
        """Without its rows' other wordings."""
        return self.take(np.arange(len(self) // self.wordings))

    def __len__(self) -> int:
        return len(self.examples)

    def with_shuffled_images(self, seed: int) -> "Split":
        """Each image's questions go to another image: the next in a seeded cycle through all."""
        distinct, first, place = np.unique(self.images, return_index=True, return_inverse=True)
        cycle = first.argsort()[np.random.default_rng(seed).permutation(len(distinct))]
        other = np.empty_like(distinct)
        other[cycle] = distinct[np.roll(cycle, -1)]
        return dataclasses.replace(self, images=other[place])


@dataclasses.dataclass(frozen=True)
class Corpus:
    dataset: Dataset
    words: WordVocabulary
    answers: AnswerVocabulary
    images: list[str]
    splits: dict[str, Split]

    def digests(self) -> dict[str, str]:
        """Hashes of the text that training sees, by which a resumed run knows its data."""
        train, val = self.splits["train"], self.splits["val"]
        return {
            "word vocabulary": _digest(self.words.words),
            "answer vocabulary": _digest(self.answers.answers),
            "set of training questions": _digest(train.tokens, train.labels, train.weights),
            "set of validation questions": _digest(val.tokens, [e.answers for e in val.examples]),
        }

    def photos(self, split: str, keys: Sequence[str]) -> list[Photo]:
        """Each question's photo. `keys` are those of `images` in the feature store."""
        rows, read = self.splits[split].images.tolist(), self.dataset.photos
        distinct = {i: read.get(self.images[i]) or Photo.of(keys[i]) for i in set(rows)}
        return [distinct[i] for i in rows]

    def photo_digest(self, keys: Sequence[str]) -> dict[str, str]:
        seen = self.photos("train", keys) + self.photos("val", keys)
        return {"set of photos": _digest([photo.content for photo in seen])}


def _digest(*parts: object) -> str:
    as_bytes = (p.tobytes() if isinstance(p, np.ndarray) else repr(p).encode() for p in parts)
    return digest(b"\0".join(as_bytes))[:16]


@collector_paused()
def index(
    dataset: Dataset,
    max_words: int,
    max_answers: int = 0,
    soft_targets: bool = False,
    verbatim: bool = False,
) -> Corpus:
    """Builds both vocabularies from the training split alone, and encodes every split.

    Training rows with no answer in the vocabulary are left out. Other splits keep all their rows.
    """
    taught = _with_one_accepted_answer(dataset.train) if dataset.scoring == "any" else dataset.train
    said = (a for e in taught for a in ((e.target,) if e.target else e.answers))
    answers = AnswerVocabulary.build(said, max_answers)
    spread = soft_targets or dataset.scoring == "set"
    targets = _all_targets(taught, answers, spread)
    train = list(itertools.compress(dataset.train, targets))
    if not train or not dataset.val:
        raise UserError(f"{dataset.name} needs both training and validation questions.")

    tokenize = WordVocabulary((), verbatim).tokenize
    words = WordVocabulary.build((tokenize(e.question)[:max_words] for e in train), verbatim)
    corpus = encode(dataset, {**dataset.splits, "train": train}, words, answers, max_words)
    corpus.splits["train"] = _labelled(corpus.splits["train"], list(filter(None, targets)))
    return corpus


def with_val_too(corpus: Corpus, soft_targets: bool) -> Split:
    """The training rows, then those of validation that have an answer in the vocabulary."""
    train, val, scoring = corpus.splits["train"], corpus.splits["val"], corpus.dataset.scoring
    examples = train.examples + val.examples
    taught = _with_one_accepted_answer(examples) if scoring == "any" else examples
    targets = _all_targets(taught, corpus.answers, soft_targets or scoring == "set")
    tokens = pad([row[row > 0] for split in (train, val) for row in split.tokens])
    both = dataclasses.replace(
        train, examples=examples, tokens=tokens, images=np.concatenate([train.images, val.images])
    )
    return _labelled(both, targets).take(np.flatnonzero(list(map(bool, targets))))


def _labelled(split: Split, targets: list[dict[int, int]]) -> Split:
    weights = pad([target.values() for target in targets]).astype(np.float32)
    weights /= weights.sum(1, keepdims=True).clip(1)
    return dataclasses.replace(split, labels=pad(targets), weights=weights)


def _all_targets(
    examples: list[Example], answers: AnswerVocabulary, spread: bool
) -> list[dict[int, int]]:
    place = functools.cache(answers.index)
    return [_targets(example, place, spread) for example in examples]


@collector_paused()
def encode(
    dataset: Dataset,
    splits: dict[str, list[Example]],
    words: WordVocabulary,
    answers: AnswerVocabulary,
    max_words: int,
) -> Corpus:
    """The non-empty `splits`, under vocabularies that exist already."""
    images: dict[str, int] = {}
    encoded = {}
    for name, examples in splits.items():
        if examples:
            rows = [words.encode(words.tokenize(e.question)) or [words.UNKNOWN] for e in examples]
            encoded[name] = Split(
                examples,
                tokens=pad([row if len(row) <= max_words else row[:max_words] for row in rows]),
                images=np.array([images.setdefault(e.image, len(images)) for e in examples], "i4"),
                cut=sum(len(row) > max_words for row in rows),
                labels=np.zeros((len(examples), 1), np.int32),
                weights=np.zeros((len(examples), 1), np.float32),
            )
    return Corpus(dataset, words, answers, list(images), encoded)


def _with_one_accepted_answer(examples: list[Example]) -> list[Example]:
    """The one that most rows accept. Training on all would split the model's confidence."""
    counts = Counter(answer for example in examples for answer in example.answers)
    return [
        e._replace(answers=(e.target or max(e.answers, key=counts.__getitem__),)) for e in examples
    ]


def _targets(example: Example, place: Callable[[str], int | None], spread: bool) -> dict[int, int]:
    """The answers to train on, with their relative weights: all of them, or the commonest."""
    counts: dict[int, int] = {}
    for answer in (example.target,) if example.target and not spread else example.answers:
        if (label := place(answer)) is not None:
            counts[label] = counts.get(label, 0) + 1
    return counts if spread or len(counts) < 2 else {max(counts, key=counts.__getitem__): 1}


def pad(rows: Sequence[Collection[int]], width: int = 0) -> np.ndarray:
    """The rows as one array, filled with zeros to `width` or to the longest row."""
    lengths = np.fromiter(map(len, rows), np.int32, len(rows))
    padded = np.zeros((len(rows), width or lengths.max()), np.int32)
    real = np.arange(padded.shape[1]) < lengths[:, None]
    padded[real] = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
    return padded


def padded_states(rows: Sequence[np.ndarray], questions: int, words: int) -> np.ndarray:
    states = np.zeros((questions, words, rows[0].shape[1]), np.float16)
    for padded, row in zip(states, rows, strict=False):
        padded[: len(row)] = row
    return states
