"""Makes a model's confidence match how often it is right."""

from typing import NamedTuple

import numpy as np

BINS = 10
TEMPERATURES = np.geomspace(0.25, 8, 101)
COARSE = 8  # Every so many temperatures are tried first, and then those around the best.


class HeldOut(NamedTuple):
    """A model's answers to questions that it was not trained on."""

    confidence: np.ndarray
    credit: np.ndarray


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    exponent = np.exp((logits - logits.max(-1, keepdims=True)) / np.float32(temperature))
    return exponent / exponent.sum(-1, keepdims=True)


def fit_temperature(logits: np.ndarray, credit: np.ndarray) -> float:
    """The temperature at which the top probability best predicts the top answer's `credit`.

    Unlike the likelihood of the labels, this counts questions whose answer is out of reach.
    One imagined coin toss keeps a small, perfectly answered split from claiming certainty.
    """

    def loss(temperature: float) -> float:
        top = probabilities(logits, temperature).max(-1).astype(float).clip(1e-6, 1 - 1e-6)
        target = (credit * len(credit) + 0.5) / (len(credit) + 1)
        return -np.mean(target * np.log(top) + (1 - target) * np.log1p(-top))

    near = min(range(0, len(TEMPERATURES), COARSE), key=lambda i: loss(TEMPERATURES.item(i)))
    return float(min(TEMPERATURES[max(near - COARSE + 1, 0) : near + COARSE], key=loss))


def calibration_error(confidence: np.ndarray, credit: np.ndarray) -> float:
    """Expected calibration error in points, over bins of equal width."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return 100 * float(np.abs(np.bincount(bins, confidence - credit)).sum()) / len(credit)


def sure_threshold(held_out: HeldOut, precision: float) -> float:
    """The least confidence above which answers are right that often, or 2 if there is none.

    One imagined wrong answer keeps a few lucky ones from proving it.
    """
    order = np.argsort(-held_out.confidence, kind="stable")
    confidence = held_out.confidence[order]
    right = np.cumsum(held_out.credit[order]) / (np.arange(len(order)) + 2)
    ends = np.append(confidence[1:] < confidence[:-1], True)
    return float(confidence[ends & (right >= precision)].min(initial=2))
