"""The words that a model reads and the answers that it can give."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from coatt_jax.text.tokenizer import answer_key, tokenize, tokenize_verbatim


def _commonest_first(counts: Mapping[str, int]) -> list[str]:
    """Ties go by spelling, so that the order of the rows cannot matter."""
    return sorted(counts, key=lambda text: (-counts[text], text))


class WordVocabulary:
    """`words[i]` is the word with id i. The first two stand for padding and any unknown word.

    `verbatim` selects `tokenize_verbatim` in place of the papers' `tokenize`.
    """

    PAD = 0
    UNKNOWN = 1

    def __init__(self, words: Sequence[str], verbatim: bool = False) -> None:
        self.words, self.verbatim = list(words), verbatim
        self.tokenize = tokenize_verbatim if verbatim else tokenize
        self._ids = {word: i for i, word in enumerate(self.words) if i > self.UNKNOWN}

    @classmethod
    def build(cls, questions: Iterable[Sequence[str]], verbatim: bool = False) -> "WordVocabulary":
        """Every word of the tokenised questions, the commonest first."""
        counts = Counter(chain.from_iterable(questions))
        return cls(["<pad>", "<unknown>", *_commonest_first(counts)], verbatim)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, self.UNKNOWN) for word in words]


class AnswerVocabulary:
    """`answers[i]` is class i, as it is shown to the user."""

    def __init__(self, answers: Sequence[str]) -> None:
        self.answers = list(answers)
        self._ids = {answer_key(answer): i for i, answer in enumerate(self.answers)}

    @classmethod
    def build(cls, answers: Iterable[str], limit: int = 0) -> "AnswerVocabulary":
        """The `limit` commonest answers, or all, each in its commonest spelling."""
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for answer, count in Counter(answers).items():
            spellings[answer_key(answer)][answer.strip()] += count
        keys = _commonest_first({key: counts.total() for key, counts in spellings.items()})
        return cls([_commonest_first(spellings[key])[0] for key in keys[: limit or None]])

    def __len__(self) -> int:
        return len(self.answers)

    def index(self, answer: str) -> int | None:
        return self._ids.get(answer_key(answer))
