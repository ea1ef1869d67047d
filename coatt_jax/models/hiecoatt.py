"""Hierarchical question-image co-attention (Lu, Yang, Batra and Parikh, NeurIPS 2016)."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from coatt_jax.kernels.sums import at_least_float32
from coatt_jax.models.attention import AlternatingCoAttention, ParallelCoAttention
from coatt_jax.models.batch import Output, Packing, Questions, regions
from coatt_jax.models.layers import Dropout, DType, Linear
from coatt_jax.models.question import QuestionHierarchy

ABLATIONS = ("none", "image", "words", "word_level", "phrase_level", "question_level")


def require(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} cannot be {value!r}. Choose from: {', '.join(choices)}.")


class AnswerLayers(nn.Module):
    """hʷ = tanh(W_w xʷ),  hᵖ = tanh(W_p [xᵖ, hʷ]),  hˢ = tanh(W_s [xˢ, hᵖ]),  logits = W_h hˢ.

    Each x is q̂ + v̂ at its level.
    """

    answers: int
    hidden: int
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: Sequence[Float[Array, "batch width"]]) -> Float[Array, "batch answers"]:
        drop, width = Dropout(self.dropout), x[0].shape[-1]
        h = jnp.tanh(Linear(width, name="w_w")(drop(x[0])))
        h = jnp.tanh(Linear(width, name="w_p")(drop(jnp.concatenate([x[1], h], axis=-1))))
        h = jnp.tanh(Linear(self.hidden, name="w_s")(drop(jnp.concatenate([x[2], h], axis=-1))))
        return Linear(self.answers, name="w_h")(at_least_float32(drop(h)))


class HieCoAtt(nn.Module):
    """The whole model. `uniform` names the attention that an ablation replaces by a mean."""

    vocabulary: int
    answers: int
    width: int = 512
    hidden: int = 512
    attention: str = "alternating"
    rounds: int = 1
    uniform: str = "none"
    dropout: float = 0.5
    dtype: DType = jnp.float32

    def __post_init__(self) -> None:
        require("attention", self.attention, ("alternating", "parallel"))
        require("uniform", self.uniform, ABLATIONS)
        once = self.attention == "parallel" or self.uniform in ("image", "words")
        if self.rounds < 1 or (once and self.rounds > 1):
            raise ValueError("rounds is 1 or, for alternating attention with both steps, more.")
        super().__post_init__()

    def co_attention(self, level: str, dropout: float) -> nn.Module:
        no_image, no_words = self.uniform == "image", self.uniform in ("words", f"{level}_level")
        if self.attention == "parallel":
            return ParallelCoAttention(dropout, no_image, no_words, name=level)
        return AlternatingCoAttention(dropout, no_image, no_words, self.rounds, name=level)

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
        dropout = self.dropout if train else 0.0
        image = jnp.tanh(Linear(self.width, name="image")(features.astype(self.dtype)))
        v = regions(Dropout(dropout)(image), image_index)

        questions = Questions(tokens, packing)
        hierarchy = QuestionHierarchy(
            self.vocabulary, self.width, dropout, self.dtype, name="hierarchy"
        )

        joint, image_attention, word_attention = [], {}, {}
        for level, q in hierarchy(questions).items():
            v_hat, q_hat = self.co_attention(level, dropout)(v, questions.items(q))
            joint.append(q_hat.vector + v_hat.vector)
            image_attention[level], word_attention[level] = v_hat.weights, q_hat.weights

        logits = AnswerLayers(self.answers, self.hidden, dropout, name="answer")(joint)
        return Output(logits, image_attention, word_attention)
