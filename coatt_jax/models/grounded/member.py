"""The learned part of `GroundedCoAtt`: one model of the several that it averages."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from coatt_jax.kernels.gathers import look_up
from coatt_jax.kernels.sums import at_least_float32
from coatt_jax.models.attention import Attend
from coatt_jax.models.batch import Items, Output, Packing, Questions
from coatt_jax.models.grounded.pretrained import (
    GlobalPooling,
    Pretrained,
    compute_spatial_bias,
    join_heads,
    unit,
)
from coatt_jax.models.grounded.text_adapter import compute_weighted_mean
from coatt_jax.models.layers import Dropout, Linear
from coatt_jax.models.question import PhraseLevel, QuestionLevel

LEVELS = ("word", "phrase", "question")
# Where learning starts. The word level looks hard at what its words name, the phrase level less so,
# and the question level where the backbone would, so that the three begin with different views.
FOLLOW = (1.5, 1.0, 0.0)
# Of the whole image and of each level, in what is matched with the answers. They sum to 1.
SHARES = (0.4, 0.2, 0.2, 0.2)
# About half of SigLIP's own scale: unsure enough at the start for the learned terms to have a say.
COSINE_SCALE = 50.0
# Adam moves every weight at the same rate, so a gain is that map's own learning rate. A query is
# multiplied by a whole region's features and needs the least; answers' codes need the most.
QUERY_GAIN, GATE_GAIN, IMAGE_GAIN, QUESTION_GAIN = 0.09, 1.7, 3.0, 5.2
SINGLE_GAIN = 3.0  # For a term with one weight, which cannot add up the steps of many.
FUSION_SCALE = 0.3  # Keeps each factor's tanh from saturating.
READ_GAIN = 0.2  # A word's own id leads. Its vector changes with every word around it.
# Words and answers that the text tower cannot tell apart start out different by this much.
OWN = nn.initializers.normal(0.1)
STORED_NAME = "Correction_0"  # The key of a nested `ZeroInitDense` in saved weights.


class MemberInputs(NamedTuple):
    """All that follows from the inputs without learning."""

    features: Float[Array, "batch regions channels"]
    pooling: GlobalPooling
    queries: Float[Array, "batch words channels"]
    answer_overlap: Float[Array, "batch 3 answers"]
    word_weights: Float[Array, "batch words"]  # In (0, 1], and 0 for padding.
    states: Float[Array, "batch words text"] | None  # From the text encoder, if there is one.


class ZeroInitDense(nn.Module):
    """A linear map that starts at zero. Under Adam, `gain` sets how fast it moves."""

    features: int
    gain: float

    @nn.compact
    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch features"]:
        kernel = self.param("kernel", nn.initializers.zeros, (x.shape[-1], self.features))
        return at_least_float32(x @ kernel.astype(x.dtype)) * (self.gain / x.shape[-1] ** 0.5)


class Gates(nn.Module):
    """A few numbers that begin at `start` and come to depend on the question."""

    start: tuple[float, ...]

    @nn.compact
    def __call__(self, q: Float[Array, "batch inputs"]) -> Float[Array, "batch gates"]:
        shift = self.param("bias", nn.initializers.zeros, (1, len(self.start)))
        return (
            jnp.array([self.start])
            + SINGLE_GAIN * shift
            + ZeroInitDense(len(self.start), GATE_GAIN, name=STORED_NAME)(q)
        )


class BilinearFusion(nn.Module):
    """Products of the question and the image. A sum of the two cannot answer "is this an X?"."""

    features: int
    dropout: float

    @nn.compact
    def __call__(
        self, q: Float[Array, "batch inputs"], image: Float[Array, "batch channels"]
    ) -> Float[Array, "batch features"]:
        question_factor, image_factor = (
            jnp.tanh(nn.Dense(self.features, dtype=x.dtype, name=name)(FUSION_SCALE * x))
            for name, x in (("question", q), ("image", image))
        )
        fused = Dropout(self.dropout)(question_factor * image_factor)
        return ZeroInitDense(self.features, IMAGE_GAIN, name=STORED_NAME)(fused)


class Member(nn.Module):
    """One complete co-attention model."""

    vocabulary: int
    width: int
    uniform: str
    dropout: float

    def build_hierarchy(
        self, pretrained: Pretrained, inputs: MemberInputs, questions: Questions
    ) -> list[Items]:
        dtype = inputs.features.dtype
        own = self.param("words", OWN, (self.vocabulary, self.width))
        codes = look_up(pretrained.word_codes, questions.tokens).astype(dtype)
        word = nn.Dense(self.width, use_bias=False, dtype=dtype, name="word")(codes)
        word += look_up(jnp.asarray(own), questions.tokens).astype(dtype)
        if inputs.states is not None:
            read = nn.Dense(self.width, use_bias=False, dtype=dtype, name="read")
            word += READ_GAIN * read(questions.packed(inputs.states))
        gates = questions.packed(inputs.word_weights[..., None]).astype(dtype)
        word *= gates
        phrase = PhraseLevel(name="phrase")(word, questions.continues) * gates
        question = QuestionLevel(layers=1, name="question")(phrase, questions.continues)
        log_prior = jnp.log(inputs.word_weights.clip(1e-9))
        levels = word, phrase, question
        return [questions.items(level)._replace(log_prior=log_prior) for level in levels]

    def attend_words(self, level: str, step: str) -> Attend:
        return Attend(uniform=self.uniform in ("words", f"{level}_level"), name=f"{level}_{step}")

    def attend_regions(
        self, pretrained: Pretrained, inputs: MemberInputs, levels: list[Items], context: Array
    ) -> tuple[Float[Array, "batch levels heads regions"], Float[Array, "batch words"]]:
        """The backbone's own attention plus each level's scores, and the words that steer it."""
        batch, regions, channels = inputs.features.shape
        if self.uniform == "image":
            shape = batch, len(LEVELS), *inputs.pooling.salience.shape[1:]
            uniform = jnp.full(shape, 1 / regions)
            return uniform, jnp.zeros(inputs.queries.shape[:2])
        drop, dtype = Dropout(self.dropout), inputs.features.dtype
        follow, queries = Gates(FOLLOW, name="follow")(context), []
        emphasis = jnp.zeros(inputs.queries.shape[:2])
        for i, (level, q) in enumerate(zip(LEVELS, levels, strict=True)):
            summary = self.attend_words(level, "summary")(q)
            weights = (follow[:, i, None] * summary.weights).astype(dtype)
            emphasis += weights.clip(0) / len(LEVELS)
            to_query = ZeroInitDense(channels, QUERY_GAIN, name=f"{level}_query")
            learned = to_query(drop(summary.vector))
            named = jnp.einsum("bt,btc->bc", weights, inputs.queries)
            queries.append((named + learned / pretrained.feature_scale).astype(dtype))
        scores = jnp.einsum("blc,bnc->bln", jnp.stack(queries, 1), inputs.features)
        scores = at_least_float32(scores)
        maps = compute_spatial_bias(scores[:, 0])
        steer = ZeroInitDense(len(LEVELS) * maps.shape[1], GATE_GAIN, name="places")(context)
        scores += steer.reshape(batch, len(LEVELS), -1) @ maps
        return inputs.pooling.compute_attention(scores), emphasis

    def score_answers(
        self, pretrained: Pretrained, inputs: MemberInputs, q: Array, views: Array
    ) -> tuple[Float[Array, "batch answers"], Float[Array, "batch channels"]]:
        """The logits, and what is matched with the answers, from the whole and each level."""
        drop, (answers, codes) = Dropout(self.dropout), pretrained.answer_codes.shape
        view = jnp.einsum("bl,blc->bc", Gates(SHARES, name="shares")(q), views).astype(q.dtype)
        match = COSINE_SCALE * view @ pretrained.answer_embeddings.astype(q.dtype).T

        mean = jnp.einsum("l,blc->bc", jnp.array(SHARES), views)
        image = drop(((mean - pretrained.centre[None]) / pretrained.spread).astype(q.dtype))
        answer_query = ZeroInitDense(codes, QUESTION_GAIN, name="from_question")(q)
        answer_query += ZeroInitDense(codes, IMAGE_GAIN, name="from_image")(image)
        if inputs.states is not None:
            answer_query += BilinearFusion(codes, self.dropout, name="from_both")(q, image)
        own = self.param("answers", OWN, (answers, codes))
        learned = answer_query @ (pretrained.answer_codes + own).T / codes**0.5

        overlap_gates = Gates((0.0,) * 3, name="mentions")(q)
        mentioned = jnp.einsum("bk,bka->ba", overlap_gates, inputs.answer_overlap)
        common = Gates((0.5,), name="counts")(q) * pretrained.log_counts[None]
        logits = match + learned + SINGLE_GAIN * mentioned + common
        return logits, COSINE_SCALE * at_least_float32(view)

    @nn.compact
    def __call__(
        self, pretrained: Pretrained, inputs: MemberInputs, tokens: Array, packing: Packing | None
    ) -> Output:
        drop, dtype = Dropout(self.dropout), inputs.features.dtype
        questions = Questions(tokens, packing)
        levels = self.build_hierarchy(pretrained, inputs, questions)
        share = inputs.word_weights / jnp.sqrt(inputs.word_weights.sum(1, keepdims=True).clip(1))
        sums = [jnp.einsum("bt,btd->bd", share.astype(dtype), q.values) for q in levels]
        context = jnp.concatenate(sums, axis=-1)

        def append_sentence(x: Array) -> Array:
            if inputs.states is None:
                return x
            sentence = compute_weighted_mean(inputs.states, inputs.word_weights)
            return jnp.concatenate([x, sentence.astype(dtype)], axis=-1)

        steering = drop(append_sentence(context))
        weights, emphasis = self.attend_regions(pretrained, inputs, levels, steering)
        joined = join_heads(inputs.features, weights, pretrained)
        attended = unit(inputs.pooling.approximate_pooled(joined, pretrained))
        centred = (attended - pretrained.centre[None, None]) / pretrained.spread
        guides = Linear(self.width, name="guide")(drop(centred.astype(dtype)))
        words = {
            level: self.attend_words(level, "words")(q, guides[:, i])
            for i, (level, q) in enumerate(zip(LEVELS, levels, strict=True))
        }

        q_hat = jnp.concatenate([each.vector for each in words.values()], axis=-1)
        views = jnp.concatenate([unit(inputs.pooling.pooled), attended], axis=1)
        question = drop(append_sentence(context + q_hat))
        logits, view = self.score_answers(pretrained, inputs, question, views)
        return Output(
            logits,
            {level: weights[:, i].mean(1) for i, level in enumerate(LEVELS)},
            {level: each.weights for level, each in words.items()},
            view=view,
            emphasis=emphasis,
        )
