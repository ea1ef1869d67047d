"""VQA accuracy, as the official evaluator computes it."""

import functools
import re
from collections.abc import Sequence

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_FULL_STOP = re.compile(r"\.(?!\d)")
_ARTICLES = ("a", "an", "the")
_NUMBERS = "zero one two three four five six seven eight nine ten"

# The contractions that the evaluator knows, by their ending. It repairs each one that has lost
# a single apostrophe.
_STEMS = {
    "n't": "ai are ca could did does do had has have is might must need ought sha should was "
    "were wo would",
    "n't've": "could had might should would",
    "'d": "he how it somebody someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who y'all you",
    "'ll": "how it somebody someone something they what who why y'all you",
    "'re": "there they what why you",
    "'s": "he how somebody someone that there what when where who why",
    "'ve": "could might must not should they we what where who would you",
    "": "ma'am o'clock 'ow's'at 'twas y'all",
}
_CONTRACTIONS = [stem + ending for ending, stems in _STEMS.items() for stem in stems.split()]
_REPLACEMENTS = {
    "none": "0",
    **{word: str(number) for number, word in enumerate(_NUMBERS.split())},
    **{w[:i] + w[i + 1 :]: w for w in _CONTRACTIONS for i in range(len(w)) if w[i] == "'"},
}


def accuracy(answers: Sequence[str], prediction: str) -> float:
    """min(1, matches / 3) among the other answers, averaged over leaving each one out."""
    votes, prediction = list(map(_trim, answers)), _trim(prediction)
    if len(set(votes)) > 1:
        votes, prediction = list(map(_normalize, votes)), _normalize(prediction)
    matches = votes.count(prediction)
    thirds = matches * min(3, matches - 1) + (len(votes) - matches) * min(3, matches)
    return thirds / (3 * len(votes))


def _trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@functools.lru_cache(maxsize=1 << 17)
def _normalize(answer: str) -> str:
    text, has_long_number = answer, _COMMA_IN_NUMBER.search(answer)
    for mark in set(answer).intersection(_PUNCTUATION):
        deleted = has_long_number or f"{mark} " in answer or f" {mark}" in answer
        text = text.replace(mark, "" if deleted else " ")
    words = _FULL_STOP.sub("", text).lower().split()
    return " ".join(_REPLACEMENTS.get(word, word) for word in words if word not in _ARTICLES)
