"""WUPS (Malinowski and Fritz, 2014): partial credit for nouns with a near meaning."""

import math
from collections.abc import Collection

from coatt_jax.metrics.wordnet import WordNet


def wups(
    answers: Collection[str], predicted: Collection[str], threshold: float, wordnet: WordNet
) -> float:
    """The product of each item's best match on the other side, in the worse direction."""
    if not answers or not predicted:
        return 0.0

    def match(word: str, other: str) -> float:
        similarity = 1.0 if word == other else wordnet.similarity(word, other)
        return similarity if similarity >= threshold else 0.1 * similarity

    return min(
        math.prod(max(match(word, other) for other in others) for word in words)
        for words, others in ((answers, predicted), (predicted, answers))
    )
