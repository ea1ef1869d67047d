"""The question at three levels: words, phrases and the whole."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from coatt_jax.kernels.gathers import look_up
from coatt_jax.kernels.lstm import run_lstm
from coatt_jax.models.batch import Questions
from coatt_jax.models.layers import LSTM, Dropout, DType, Linear


class WordLevel(nn.Module):
    """Qʷ: the tanh of a learned embedding."""

    vocabulary: int
    width: int
    dtype: DType = jnp.float32

    @nn.compact
    def __call__(self, tokens: Int[Array, "rows words"]) -> Float[Array, "rows words width"]:
        table = self.param("embedding", nn.initializers.normal(1.0), (self.vocabulary, self.width))
        return jnp.tanh(look_up(jnp.asarray(table), tokens)).astype(self.dtype)


class PhraseLevel(nn.Module):
    """Qᵖₜ = max over s = 1, 2, 3 of tanh(W_cˢ qʷ[t : t+s−1]), with zeros past the end."""

    @nn.compact
    def __call__(
        self, words: Float[Array, "rows words width"], continues: Bool[Array, "rows words"]
    ) -> Float[Array, "rows words width"]:
        window = [words]
        for _ in range(2):
            following = jnp.where(continues[..., None], window[-1], 0)[:, 1:]
            window.append(jnp.pad(following, ((0, 0), (0, 1), (0, 0))))
        unigram, bigram, trigram = (
            Linear(words.shape[-1], name=f"w_c{s}")(jnp.concatenate(window[:s], axis=-1))
            for s in (1, 2, 3)
        )
        # tanh is increasing, so it can follow the maximum.
        return jnp.tanh(jnp.maximum(jnp.maximum(unigram, bigram), trigram))


class QuestionLevel(nn.Module):
    """Qˢ: the state at each word of an LSTM, with dropout between its layers."""

    dropout: float = 0.0
    layers: int = 2

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows words width"], continues: Bool[Array, "rows words"]
    ) -> Float[Array, "rows words width"]:
        drop, width = Dropout(self.dropout), x.shape[-1]
        layers = [LSTM(width, name=f"lstm{i}").get_weights(width) for i in range(self.layers)]
        masks = [drop.draw_mask(x.shape) for _ in layers[1:]]
        return run_lstm(x, continues, layers, masks, self.dropout)


class QuestionHierarchy(nn.Module):
    """Qʷ, Qᵖ and Qˢ, each after dropout, in the layout of `questions.tokens`."""

    vocabulary: int
    width: int
    dropout: float = 0.0
    dtype: DType = jnp.float32

    @nn.compact
    def __call__(self, questions: Questions) -> dict[str, Float[Array, "rows words width"]]:
        drop, continues = Dropout(self.dropout), questions.continues
        word = drop(
            WordLevel(self.vocabulary, self.width, self.dtype, name="word")(questions.tokens)
        )
        phrase = drop(PhraseLevel(name="phrase")(word, continues))
        question = drop(QuestionLevel(self.dropout, name="question")(phrase, continues))
        return {"word": word, "phrase": phrase, "question": question}
