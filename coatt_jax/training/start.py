"""The state that training starts from."""

from typing import Any

import jax
import numpy as np

from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import to_host
from coatt_jax.devices.tuning import compiled_for_one_use
from coatt_jax.training.step import Learner
from coatt_jax.workdir.checkpoints import Checkpoints
from coatt_jax.workdir.history import History


def restored_or_new(
    learner: Learner, feature_shape: tuple[int, ...], frozen: Any, checkpoints: Checkpoints
) -> tuple[Any, History | None]:
    """The "latest" state and the "best" variables, and the history if there was a checkpoint.

    The leader's hold for all hosts.
    """
    initialize = compiled_for_one_use(learner.initial_state, static_argnums=0)
    shapes = initialize.eval_shape(feature_shape, frozen)
    like = {"latest": shapes, "best": shapes.variables}
    arrays: Any = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like)

    def restore() -> History | None:
        nonlocal arrays
        arrays, history = checkpoints.restore(like) or (arrays, None)
        return history

    history = hosts.from_leader(restore)
    if history is None:
        state = to_host(initialize(feature_shape, frozen))
        arrays = {"latest": state, "best": state.variables}
    return hosts.broadcast(arrays), history
