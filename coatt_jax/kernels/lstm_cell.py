"""The LSTM's equations. `gates` are the input, forget, candidate and output pre-activations."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class LSTMWeights(NamedTuple):
    w_x: Float[Array, "inputs gates"]
    bias: Float[Array, " gates"]
    w_h: Float[Array, "width gates"]


def update_cell_state(gates: Sequence[Array], c: Array) -> Array:
    i, f, g, _ = gates
    return jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)


def compute_hidden_state(gates: Sequence[Array], c: Array) -> Array:
    return jax.nn.sigmoid(gates[3]) * jnp.tanh(c)


def apply_lstm_cell(joined_gates: Array, c: Array) -> tuple[Array, Array]:
    gates = jnp.split(joined_gates, 4, axis=-1)
    c = update_cell_state(gates, c)
    return compute_hidden_state(gates, c), c
