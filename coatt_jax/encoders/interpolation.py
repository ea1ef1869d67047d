"""Chooses the few positions from which a quantity at all the others can be interpolated."""

from typing import NamedTuple

import jax
import numpy as np

from coatt_jax.encoders.transformer import Step

RIDGE = 1e-4


class Interpolation(NamedTuple):
    live: np.ndarray  # [live], the positions that are computed.
    mix: np.ndarray  # [positions, live]
    offset: np.ndarray  # [positions, width]

    @classmethod
    def fit(cls, mean: np.ndarray, covariance: np.ndarray, live: np.ndarray) -> "Interpolation":
        """By least squares. All features share the coefficients, so a few samples are enough."""
        among, identity = covariance[np.ix_(live, live)], np.eye(len(live))
        mix = np.linalg.solve(
            among + (RIDGE * among.diagonal().mean() + 1e-12) * identity, covariance[live]
        ).T
        mix[live] = identity
        mix = mix.astype(np.float32)
        return cls(live, mix, mean - np.einsum("pl,lw->pw", mix, mean[live]))

    def apply(self, step: Step, x: jax.Array) -> jax.Array:
        """About `step(x)`, for [batch, positions, width]."""
        found = step(x[:, self.live])
        mix = jax.lax.broadcast(self.mix, (len(x),))
        return (self.offset[None] + mix @ found.astype(mix.dtype)).astype(found.dtype)


def by_use(covariance: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in order, each explaining the most of what those before it leave unexplained.

    Also the weighted variance that is left after each. This is a pivoted Cholesky factorisation.
    """
    rest, order, left = covariance.astype(np.float64), list[int](), []
    floor = 1e-6 * rest.diagonal().max() + 1e-30
    for _ in weights:
        variances = rest.diagonal().clip(0) + floor
        gains = weights @ rest**2 / variances
        gains[order] = -1
        order.append(best := int(gains.argmax()))
        rest -= np.outer(rest[best], rest[best]) / variances[best]
        left.append(weights @ rest.diagonal())
    return np.array(order, np.int32), np.array(left)
