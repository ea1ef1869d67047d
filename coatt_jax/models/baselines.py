"""The models without attention that the ablations are measured against."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from coatt_jax.kernels.sums import at_least_float32
from coatt_jax.models.batch import Output, Packing, Questions, regions
from coatt_jax.models.layers import Dropout, DType, Linear, standardize
from coatt_jax.models.question import QuestionLevel, WordLevel


class LSTMBaseline(nn.Module):
    """LSTM Q+I: an LSTM's last state times a pooled image vector. Without `image`, LSTM Q."""

    vocabulary: int
    answers: int
    width: int = 512
    hidden: int = 512
    image: bool = True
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
        questions = Questions(tokens, packing)
        words = WordLevel(self.vocabulary, self.width, self.dtype, name="word")(questions.tokens)
        states = QuestionLevel(drop.rate, name="question")(drop(words), questions.continues)
        is_last = nn.one_hot(questions.mask.sum(1) - 1, tokens.shape[1], dtype=self.dtype)
        last = jnp.einsum("bt,btd->bd", is_last, questions.items(states).values)
        h = jnp.tanh(Linear(self.hidden, name="w_q")(drop(last)))
        if self.image:
            pooled = standardize(features.astype(self.dtype).mean(1, keepdims=True))
            v = regions(pooled, image_index).values[:, 0]
            h *= jnp.tanh(Linear(self.hidden, name="w_v")(drop(v)))
        return Output(Linear(self.answers, name="answer")(at_least_float32(drop(h))), {}, {})
