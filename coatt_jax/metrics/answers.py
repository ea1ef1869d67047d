"""What an example expects, and which answers are taken for which."""

from collections import Counter
from collections.abc import Iterable, Sequence

from coatt_jax.datasets import Example
from coatt_jax.text import loose_key

# English, then German, Dutch, French, Spanish, Italian, Portuguese, Polish, Turkish, Indonesian,
# Vietnamese, Russian, Arabic, Hindi, Chinese, Japanese and Korean.
_YES_OR_NO = frozenset(
    "yes no true false ja nein nee oui non sí sì sim não tak nie evet hayır ya tidak có không "  # noqa: SIM905
    "да нет نعم لا हाँ नहीं 是 是的 否 不是 有 没有 はい いいえ 네 예 아니요".split()
)


def expected(example: Example) -> str:
    """The answer with the most votes. A tie, or a set, is listed whole."""
    if example.target or len(example.answers) == 1:
        return example.target or example.answers[0]
    votes = Counter(_spelled_alike(example.answers))
    most = max(votes.values(), default=0)
    return ", ".join(sorted((each for each in votes if votes[each] == most), key=loose_key))


def is_yes_or_no(answer: str) -> bool:
    return loose_key(answer) in _YES_OR_NO


def form(example: Example) -> str:
    """A question is yes/no if most of its answers are."""
    answers = (example.target,) if example.target else example.answers
    closed = sum(map(is_yes_or_no, answers))
    return "yes/no" if 2 * closed > len(answers) else "open"


def confusions(examples: Sequence[Example], said: Sequence[str]) -> Counter[tuple[str, str]]:
    """How often each expected answer met each prediction."""
    return Counter(zip(_spelled_alike(map(expected, examples)), _spelled_alike(said), strict=True))


def _spelled_alike(answers: Iterable[str]) -> list[str]:
    """Each answer in the commonest of its spellings."""
    answers = list(answers)
    keys = {answer: loose_key(answer) for answer, _ in Counter(answers).most_common()}
    usual = {key: answer for answer, key in reversed(keys.items())}
    return [usual[keys[answer]] for answer in answers]
