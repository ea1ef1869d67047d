"""A stack of LSTM layers over packed rows of words."""

from collections.abc import Sequence

from jaxtyping import Array, Bool, Float, UInt32

from coatt_jax.devices.tuning import Kernel
from coatt_jax.kernels.lstm_cell import LSTMWeights, apply_lstm_cell
from coatt_jax.kernels.lstm_wavefront import run_lstm_as_wavefront
from coatt_jax.kernels.masks import apply_dropout
from coatt_jax.kernels.products import affine
from coatt_jax.kernels.recurrence import recur


def run_lstm_layer(x: Array, continues: Array, weights: LSTMWeights) -> Array:
    inputs = affine(x.swapaxes(0, 1), weights.w_x, weights.bias)
    return recur(apply_lstm_cell, inputs, weights.w_h, continues.T[..., None]).swapaxes(0, 1)


@Kernel
def run_lstm(
    x: Float[Array, "rows words width"],
    continues: Bool[Array, "rows words"],
    layers: Sequence[LSTMWeights],
    masks: Sequence[UInt32[Array, "rows words packed"] | None],
    dropout_rate: float,
) -> Float[Array, "rows words width"]:
    """The last layer's states. `masks` has the dropout mask, or None, between each two layers.

    The state starts from zero wherever `continues` is false. All layers have the width of `x`.
    """
    x = run_lstm_layer(x, continues, layers[0])
    for weights, bits in zip(layers[1:], masks, strict=True):
        x = run_lstm_layer(apply_dropout(x, bits, dropout_rate), continues, weights)
    return x


run_lstm.register("gpu")(run_lstm_as_wavefront)
