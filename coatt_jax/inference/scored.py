"""What a report shows: the answered splits, and a summary of training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from coatt_jax.inference.evaluation import Predictions
from coatt_jax.inference.label_errors import Suspects
from coatt_jax.pipeline.corpus import Split


class Scored(NamedTuple):
    """One split's predictions and, if it has answers, their credit and scores."""

    split: Split
    predictions: Predictions
    credit: np.ndarray | None = None
    scores: dict[str, Any] | None = None


class Leaderboard(NamedTuple):
    """The candidates' out-of-fold accuracy on new, known or all photos. The first one is used."""

    case: str
    row_count: int
    accuracies: dict[str, float]  # Percentages, from the highest.


class TrainingSummary(NamedTuple):
    """Empty for an evaluation."""

    history: Sequence[dict[str, Any]] = ()
    suspects: Suspects | None = None
    leaderboards: Sequence[Leaderboard] = ()


def leading(scored: dict[str, Scored]) -> str:
    """The split that stands for the run: test, or without that validation."""
    return "test" if "test" in scored else "val"
