"""A frozen linear adapter that makes a question's states insensitive to courtesies around it.

Its functions take NumPy or JAX arrays: `states` is [batch, words, text], `mask` [batch, words].
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

COLLECTION = "text_adapter"
MIN_WEIGHT = 0.01  # No word is dropped.
CONTEXT_SHARE = 0.5  # This multiple of the mean state is subtracted before a word is scored.


class AdaptedText(NamedTuple):
    states: Any
    weights: Any  # [batch, words], in [MIN_WEIGHT, 1], and 0 for padding.
    question_vectors: Any  # [batch, text]: the weighted mean of `states`.


def compute_weighted_mean(states: Any, weights: Any) -> Any:
    return (states * weights[..., None]).sum(1) / weights.sum(1, keepdims=True).clip(1)


def compute_gate_inputs(states: Any, mask: Any) -> Any:
    """[batch, words, 3 × text]: the previous, current and next state, less part of the mean."""
    xp, mean = states.__array_namespace__(), compute_weighted_mean(states, mask)
    centred = (states - CONTEXT_SHARE * mean[:, None]) * mask[..., None]
    padded = xp.pad(centred, ((0, 0), (1, 1), (0, 0)))
    return xp.concat([padded[:, :-2], centred, padded[:, 2:]], axis=-1)


def compute_word_weights(states: Any, mask: Any, adapter: Mapping[str, Any]) -> Any:
    """Logistic regression for "is part of the question", scaled to a maximum of 1."""
    logits = (compute_gate_inputs(states, mask) * adapter["gate"][None, None]).sum(-1)
    exponent = -(logits + adapter["gate_bias"]).clip(-30, 30)
    weights = mask / (1 + states.__array_namespace__().exp(exponent))
    return (weights / weights.max(1, keepdims=True).clip(1e-20)).clip(MIN_WEIGHT) * mask


def adapt_text(states: Any, mask: Any, adapter: Mapping[str, Any] | None) -> AdaptedText:
    """Weights the words, and subtracts the shift that a courtesy or typo causes in every state."""
    weights = mask = mask.astype(states.dtype)
    if adapter is not None:
        weights = compute_word_weights(states, mask, adapter)
        inputs = compute_weighted_mean(states, weights) - adapter["centre"][None]
        offset = states.__array_namespace__().einsum("bi,io->bo", inputs, adapter["offset"])
        states = (states + offset[:, None]) * mask[..., None]
    return AdaptedText(states, weights, compute_weighted_mean(states, weights))


def embed_questions(states: Sequence[np.ndarray], variables: Mapping[str, Any]) -> np.ndarray:
    """The question vectors of a model with these `variables`, from each one's [words, text]."""
    vectors = np.empty((len(states), states[0].shape[1]), np.float32)
    lengths = np.array([len(each) for each in states])
    for length in np.unique(lengths):
        indices = np.flatnonzero(lengths == length)
        for rows in np.split(indices, range(256, len(indices), 256)):
            batch = np.array([states[row] for row in rows.tolist()], np.float32)
            mask = np.ones(batch.shape[:2])
            vectors[rows] = adapt_text(batch, mask, variables.get(COLLECTION)).question_vectors
    return vectors
