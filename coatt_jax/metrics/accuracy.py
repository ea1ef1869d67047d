"""The credit, from 0 to 1, that each prediction earns."""

from collections.abc import Callable, Sequence

import numpy as np

from coatt_jax.datasets import Example, Scoring
from coatt_jax.metrics import vqa
from coatt_jax.text import answer_key, loose_key


def correctness(
    examples: Sequence[Example], predictions: Sequence[str], scoring: Scoring
) -> np.ndarray:
    """Each prediction's credit, under the rule that `scoring` names."""
    rule, pairs = _RULES[scoring], zip(examples, predictions, strict=True)
    return np.array([rule(example.answers, said) for example, said in pairs], np.float64)


def items(answers: Sequence[str]) -> frozenset[str]:
    """The distinct items of a list of answers, in the form in which they are compared."""
    return frozenset(filter(None, map(answer_key, answers)))


def _same_set(answers: Sequence[str], prediction: str) -> float:
    return items(answers) == items(prediction.split(","))


def _agreement(answers: Sequence[str], prediction: str) -> float:
    """Full credit if half of the votes agree. Otherwise VQA's 0.3 for each vote in ten."""
    matches = list(map(loose_key, answers)).count(loose_key(prediction))
    if matches and 2 * matches >= len(answers):
        return 1.0
    return min(1.0, 3 * matches / max(len(answers), 10))


_RULES: dict[Scoring, Callable[[Sequence[str], str], float]] = {
    "exact": lambda answers, said: answer_key(said) in map(answer_key, answers),
    "any": lambda answers, said: loose_key(said) in map(loose_key, answers),
    "set": _same_set,
    "votes": _agreement,
    "vqa": vqa.accuracy,
}
