"""How long a run lasts, and its optimizer. The fields are the config's `train` keys."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from coatt_jax.workdir.history import History

WARM_UP_STEPS = 10
SMALLEST_BATCH = 32


def small_batch(questions: int, epochs: int, steps: int) -> int:
    """The size at which `epochs` take `steps`. More epochs would cost time, and overfit."""
    return max(SMALLEST_BATCH, questions * epochs // steps)


@dataclass(frozen=True)
class Duration:
    epochs: int
    patience: int
    patience_steps: int
    anneal_epochs: int
    anneal_steps: int
    steps_per_epoch: int

    @property
    def annealed_epochs(self) -> int:
        """The length of a run whose rate falls to zero, or 0. Such a run keeps its last epoch."""
        least = -(-self.anneal_steps // self.steps_per_epoch)
        return max(self.anneal_epochs, least) if self.anneal_epochs else 0

    def last_epoch(self, history: History) -> int:
        """The epoch at which training ends, unless validation accuracy improves before it."""
        improved = max(history, key=lambda row: row["val_accuracy"])["epoch"] if history else 1
        patience = max(self.patience, -(-self.patience_steps // self.steps_per_epoch))
        return min(self.epochs, self.annealed_epochs or int(improved) + patience)

    def keeps_newest(self, history: History) -> bool:
        """Of equally good epochs, the later is kept."""
        best = max(row["val_accuracy"] for row in history)
        return bool(self.anneal_epochs) or history[-1]["val_accuracy"] == best


@dataclass(frozen=True)
class Descent:
    optimizer: str
    learning_rate: float
    tenfold_steps: int
    decay: float
    epsilon: float
    momentum: float
    weight_decay: float

    def rate_and_decay(self, duration: Duration) -> tuple[optax.Schedule, float]:
        """The rate falls tenfold in every `tenfold_steps`, or anneals in a line to zero.

        Annealing for longer than `anneal_steps` lowers both by the root of the excess: steps get
        finer, and the weights shrink as much over the whole run as they would in a short one.
        """
        if not duration.anneal_epochs:
            rate = optax.exponential_decay(self.learning_rate, self.tenfold_steps, 0.1)
            return rate, self.weight_decay
        steps = duration.annealed_epochs * duration.steps_per_epoch
        scale = (duration.anneal_steps / steps) ** 0.5
        peak = scale * self.learning_rate

        def annealed(step: Any) -> jax.Array:
            return peak * jnp.minimum((step + 1) / WARM_UP_STEPS, 1 - step / steps)

        return annealed, scale * self.weight_decay

    def make(self, duration: Duration) -> optax.GradientTransformation:
        rate, weight_decay = self.rate_and_decay(duration)
        if self.optimizer == "adamw":
            return optax.adamw(rate, b2=self.decay, eps=self.epsilon, weight_decay=weight_decay)
        return optax.chain(
            optax.add_decayed_weights(weight_decay) if weight_decay else optax.identity(),
            optax.rmsprop(
                rate, self.decay, self.epsilon, eps_in_sqrt=False, momentum=self.momentum or None
            ),
        )
