"""Linear maps, dropout and the LSTM, as Torch defines them."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from coatt_jax.kernels.lstm import run_lstm_layer
from coatt_jax.kernels.lstm_cell import LSTMWeights
from coatt_jax.kernels.masks import apply_dropout, keep_bits
from coatt_jax.kernels.products import affine
from coatt_jax.kernels.sums import at_least_float32

DType = Any


def torch_uniform(fan_in: int) -> nn.initializers.Initializer:
    """Uniform in ±1/√fan-in, for weights and biases alike."""

    def init(key: Array, shape: Any, dtype: DType = jnp.float32, *_: Any) -> Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return init


def standardize(x: Float[Array, "*batch channels"]) -> Float[Array, "*batch channels"]:
    """Zero mean and unit variance over the channels."""
    return nn.standardize(at_least_float32(x), axis=-1, epsilon=1e-5).astype(x.dtype)


class Linear(nn.Module):
    """W x + b. The weights are float32; the product has the type of `x`."""

    features: int

    @nn.compact
    def get_weights(self, input_size: int) -> tuple[Any, Any]:
        init = torch_uniform(input_size)
        kernel = self.param("kernel", init, (input_size, self.features))
        return kernel, self.param("bias", init, (self.features,))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        return affine(x, *self.get_weights(x.shape[-1]))


class Dropout(nn.Module):
    """Inverted dropout, with a new mask at each call. A rate of 0 does nothing."""

    rate: float

    def draw_mask(self, shape: tuple[Any, ...]) -> Array | None:
        return keep_bits(self.make_rng("dropout"), shape, self.rate) if self.rate else None

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return apply_dropout(x, self.draw_mask(x.shape), self.rate)


class LSTM(nn.Module):
    """The state at each word of rows that may hold several questions each."""

    width: int

    @nn.compact
    def get_weights(self, input_size: int) -> LSTMWeights:
        w_h = self.param("recurrent", torch_uniform(self.width), (self.width, 4 * self.width))
        return LSTMWeights(*Linear(4 * self.width, name="input").get_weights(input_size), w_h)

    def __call__(
        self, x: Float[Array, "rows words inputs"], continues: Bool[Array, "rows words"]
    ) -> Float[Array, "rows words width"]:
        """The state starts from zero wherever `continues` is false."""
        return run_lstm_layer(x, continues, self.get_weights(x.shape[-1]))
