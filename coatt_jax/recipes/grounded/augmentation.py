"""Noisy copies of the training questions, and the text adapter that is fitted on them."""

import random
import zlib
from collections.abc import Container, Sequence

import numpy as np

from coatt_jax.models.grounded import text_adapter
from coatt_jax.pipeline.reading import EncodeWords, Words
from coatt_jax.recipes.logistic import fit_logistic_regression
from coatt_jax.text import noise

ADAPTER_EXAMPLES = 400
GATE_PENALTY, OFFSET_RIDGE = 30.0, 2.0
COURTESY_SHARE, TYPO_SHARE = 0.3, 0.6
# Batches are padded to the longest question, so a courtesy may lengthen one to this at most.
MAX_NOISY_WORDS = 20


def add_noise(words: Words, vocabulary: Container[str]) -> Words:
    """The seed is `words`, so that another data set finds the copy's states in the cache."""
    rng = random.Random(" ".join(words))
    noisy = noise.shorten_question(words, rng)
    if rng.random() < TYPO_SHARE:
        noisy = noise.add_typo(noisy, vocabulary, rng)
    prefix, suffix = noise.sample_courtesy(rng)
    fits = len(prefix) + len(noisy) + len(suffix) <= MAX_NOISY_WORDS
    return prefix + noisy + suffix if fits and rng.random() < COURTESY_SHARE else noisy


def fit_text_adapter(
    questions: Sequence[Words], vocabulary: Container[str], encode: EncodeWords
) -> dict[str, np.ndarray]:
    """From a sample of `questions`, each as written, within a courtesy and with a typo."""
    ordered = sorted(questions, key=lambda words: zlib.crc32(" ".join(words).encode()))
    texts, labels = [], []
    for index in range(ADAPTER_EXAMPLES):
        repeat, position = divmod(index, len(ordered))
        words, rng = ordered[position], random.Random(f"{repeat} {ordered[position]}")
        prefix, suffix = noise.sample_courtesy(rng)
        texts += [words, noise.add_typo(words, vocabulary, rng), prefix + words + suffix]
        labels += [1] * 2 * len(words) + [0] * len(prefix) + [1] * len(words) + [0] * len(suffix)
    # Batches of one question each, as states and a mask.
    batches = [(x[None].astype("f4"), np.ones((1, len(x)), "f4")) for x in encode(texts)]
    inputs = np.concatenate([text_adapter.compute_gate_inputs(*each)[0] for each in batches])
    inputs = np.pad(inputs, ((0, 0), (0, 1)), constant_values=1)
    prior = np.zeros(inputs.shape[1])
    gate = fit_logistic_regression(inputs, np.array(labels), prior, GATE_PENALTY)
    adapter = {"gate": gate[:-1], "gate_bias": gate[-1:].reshape(())}

    # Ridge regression from each text's weighted mean state to that of its question as written.
    weights = [text_adapter.compute_word_weights(*each, adapter) for each in batches]
    all_states = (states for states, _ in batches)
    means = np.concatenate(list(map(text_adapter.compute_weighted_mean, all_states, weights)))
    centre = means[::3].mean(0)
    x, shifts = (means - centre).astype(float), means[::3].repeat(3, 0) - means
    offset = np.linalg.solve(x.T @ x + OFFSET_RIDGE * np.eye(len(centre)), x.T @ shifts)
    return adapter | {"centre": centre, "offset": offset.astype(np.float32)}
