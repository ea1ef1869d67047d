"""Hierarchical co-attention that starts from what SigLIP knows and learns only a correction.

Untrained, it looks where the question's words match the image, and prefers the answers whose text
matches what it sees there. docs/reference/best.md has the equations.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from coatt_jax.kernels.gathers import look_up
from coatt_jax.kernels.sums import at_least_float32
from coatt_jax.models.batch import Output, Packing, Questions, Reading
from coatt_jax.models.grounded import kernel_ridge, text_adapter
from coatt_jax.models.grounded.member import Member, MemberInputs
from coatt_jax.models.grounded.pretrained import (
    GlobalPooling,
    Pretrained,
    init_pretrained_variables,
)
from coatt_jax.models.hiecoatt import ABLATIONS, require
from coatt_jax.models.layers import DType
from coatt_jax.text import WordVocabulary


def compute_answer_overlap(
    pretrained: Pretrained,
    questions: Questions,
    word_weights: Float[Array, "batch words"],
    vocabulary: int,
    dtype: DType,
) -> Float[Array, "batch 3 answers"]:
    """The share of each answer's words in the question; its largest word cosine, and the square."""
    parts, batch, words = pretrained.answer_words, len(questions.mask), questions.tokens.ravel()
    rows = questions.packed(jax.lax.broadcasted_iota(jnp.int32, questions.mask.shape, 0)).ravel()
    weights = questions.packed(word_weights).ravel()
    presence = jnp.zeros((vocabulary, batch), weights.dtype)
    presence = presence.at[words, rows].max(weights * (words > WordVocabulary.UNKNOWN))
    occurs = presence[parts].sum(1) / (parts > 0).sum(1, keepdims=True).clip(1)
    meanings = (look_up(pretrained.word_meanings, words) * weights[:, None]).astype(dtype)
    cosines = at_least_float32(meanings @ pretrained.answer_meanings.astype(dtype).T)
    nearest = jax.ops.segment_max(cosines, rows, batch).clip(0)
    return jnp.stack([occurs.T, nearest, nearest**2], axis=1)


class GroundedCoAtt(nn.Module):
    """The mean of `members` models, each with its own loss."""

    vocabulary: int
    answers: int
    width: int = 64
    members: int = 1
    uniform: str = "none"
    dropout: float = 0.5
    dtype: DType = jnp.float32
    layer_count: int = 0  # The last rows of `features` that are layer means, and not regions.

    def __post_init__(self) -> None:
        require("uniform", self.uniform, ABLATIONS)
        super().__post_init__()

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "images rows channels"],
        tokens: Int[Array, "batch words"],
        image_index: Int[Array, " batch"] | None = None,
        packing: Packing | None = None,
        reading: Reading | None = None,
        *,
        train: bool = False,
    ) -> Output:
        if "pretrained" not in self.variables:
            for name, x in init_pretrained_variables(
                self.vocabulary, self.answers, features.shape[2]
            ).items():
                self.put_variable("pretrained", name, jnp.asarray(x))
        pretrained = Pretrained(**jax.tree.map(jnp.asarray, dict(self.variables["pretrained"])))
        regions, layer_means = kernel_ridge.split_features(
            features.astype(self.dtype), self.layer_count
        )
        pooling = GlobalPooling.compute(regions, pretrained)
        if image_index is not None:
            by_image = regions, layer_means, pooling
            regions, layer_means, pooling = jax.tree.map(lambda x: x[image_index], by_image)
        text = states = None
        word_weights = (tokens > 0).astype(pooling.pooled.dtype)
        if reading is not None:
            adapter = self.variables.get(text_adapter.COLLECTION)
            text = text_adapter.adapt_text(
                jnp.asarray(reading.states, word_weights.dtype), word_weights, adapter
            )
            states, word_weights = text.states, text.weights
            if pretrained.text_centre is not None and pretrained.text_scale is not None:
                states = (states - pretrained.text_centre[None, None]) / pretrained.text_scale
        questions = Questions(tokens, packing)
        inputs = MemberInputs(
            regions,
            pooling,
            queries=look_up(pretrained.word_queries, tokens).astype(self.dtype),
            answer_overlap=compute_answer_overlap(
                pretrained, questions, word_weights, self.vocabulary, self.dtype
            ),
            word_weights=word_weights,
            states=None if states is None else states.astype(self.dtype),
        )
        members = nn.vmap(
            Member,
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            in_axes=None,
            axis_size=self.members,
        )
        dropout = self.dropout if train else 0.0
        each = members(self.vocabulary, self.width, self.uniform, dropout, name="members")(
            pretrained, inputs, tokens, packing
        )

        # A row with a fold gets the output of the one member that was not trained on that fold.
        folds = jnp.full(len(tokens), -1) if reading is None else reading.folds
        one_hot = nn.one_hot(folds, self.members, axis=0)
        shares = jnp.where(folds[None] < 0, 1 / self.members, one_hot)
        output = jax.tree.map(lambda x: (shares[..., None] * x).sum(0), each)
        output = output._replace(member_logits=each.logits)
        if text is None or kernel_ridge.COLLECTION not in self.variables:
            return output
        return kernel_ridge.stack_candidates(
            output,
            self.variables[kernel_ridge.COLLECTION],
            text.question_vectors,
            kernel_ridge.compute_photo_descriptors(pooling, layer_means),
        )
