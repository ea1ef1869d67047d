"""ABC-CNN (Chen, Wang, Chen, Gao, Xu and Nevatia, 2015): attention by a per-question kernel."""

import itertools
import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from coatt_jax.kernels.sums import at_least_float32
from coatt_jax.models.attention import pool
from coatt_jax.models.batch import Output, Packing, Questions, regions
from coatt_jax.models.layers import Dropout, DType, Linear, standardize
from coatt_jax.models.question import QuestionLevel, WordLevel


class ConfigurableConvolution(nn.Module):
    """k ∗ I, where each question has its own kernel k = sigmoid(W_sk s + b_k).

    The kernel is `kernel_size` square, with as many channels as I. As in other convolutional
    networks it is not flipped, and zero padding keeps I's size.
    """

    kernel_size: int = 1

    @nn.compact
    def __call__(
        self, image: Float[Array, "batch rows columns channels"], s: Float[Array, "batch width"]
    ) -> Float[Array, "batch rows columns"]:
        size, (batch, rows, columns, channels) = self.kernel_size, image.shape
        if size % 2 == 0:
            raise ValueError(f"kernel_size must be odd to keep the image's size, not {size}.")
        k = nn.sigmoid(Linear(size * size * channels, name="w_sk")(s))
        # Every tap meets every position in one product; shifting and adding completes the sum.
        taps = jnp.einsum("bijc,bhwc->bijhw", k.reshape(batch, size, size, channels), image)
        taps = jnp.pad(at_least_float32(taps), [(0, 0)] * 3 + [(size // 2, size // 2)] * 2)
        shifted = [
            taps[:, i, j, i : i + rows, j : j + columns]
            for i, j in itertools.product(range(size), repeat=2)
        ]
        return sum(shifted[1:], shifted[0])


def cell_membership(side: int, cells: int) -> np.ndarray:
    """[cells², side²]: 1 where a region lies in a cell of the coarser grid."""
    axis = np.arange(side) * cells // side == np.arange(cells)[:, None]
    return np.kron(axis, axis).astype(np.float32)


class ABCCNN(nn.Module):
    """m = softmax(k ∗ I),  I_r = conv₁ₓ₁(I ⊙ m),  h = g(W_ih I + W_rh I_r + W_sh s + b_h).

    I and I_r are pooled to `pooled_grid` square before the fusion, and g(x) = 1.7159 tanh(2x/3).
    """

    vocabulary: int
    answers: int
    width: int = 512
    hidden: int = 512
    kernel_size: int = 1
    reduced_channels: int = 256
    pooled_grid: int = 1
    dropout: float = 0.5
    dtype: DType = jnp.float32

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "images regions channels"],
        tokens: Int[Array, "batch words"],
        image_index: Int[Array, " batch"] | None = None,
        packing: Packing | None = None,
        *,
        train: bool = False,
    ) -> Output:
        drop = Dropout(self.dropout if train else 0.0)
        batch, side, channels = len(tokens), math.isqrt(features.shape[1]), features.shape[2]

        questions = Questions(tokens, packing)
        words = WordLevel(self.vocabulary, self.width, self.dtype, name="word")(questions.tokens)
        states = QuestionLevel(layers=1, name="question")(drop(words), questions.continues)
        s = pool(questions.items(states)).vector

        # An all-positive kernel over all-positive channels would saturate the softmax.
        image = regions(standardize(features.astype(self.dtype)), image_index)
        convolve = ConfigurableConvolution(self.kernel_size, name="convolution")
        scores = convolve(image.values.reshape(batch, side, side, channels), s)
        m = nn.softmax(scores.reshape(batch, -1) / math.sqrt(channels), axis=-1)

        # A 1 × 1 convolution commutes with pooling, so it follows it and costs far less.
        cells = cell_membership(side, min(self.pooled_grid, side))
        weighted = (m[:, None] * cells[None]).astype(self.dtype) @ image.values
        reduced = Linear(self.reduced_channels, name="reduce")(drop(weighted))
        means = jnp.asarray(cells / cells.sum(1, keepdims=True), self.dtype)
        whole = image.through(lambda table: jnp.einsum("pn,inc->ipc", means, table))

        joined = jnp.concatenate([x.reshape(batch, -1) for x in (whole, reduced, s)], axis=-1)
        h = 1.7159 * jnp.tanh(Linear(self.hidden, name="fusion")(drop(joined)) * (2 / 3))
        logits = Linear(self.answers, name="answer")(at_least_float32(drop(h)))
        return Output(logits, {"question": m}, {})
