"""What every model takes and returns.

Axes: `batch` questions, `words` in a padded question, `images` distinct images, `regions` of an
image, `channels` of the backbone, `width` of the model, `levels` of the question hierarchy.

Two layouts save work without changing any result. An image is held once, however many questions
are about it. Questions are packed end to end into a few rows, so that little padding is computed.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from coatt_jax.kernels.gathers import share, take, unpack
from coatt_jax.text import WordVocabulary


class Packing(NamedTuple):
    """A one-to-one map between the words of [batch, words] and the slots of [rows, words].

    Both arrays hold flat indices into the other layout, and -1 where there is no word.
    """

    word_of_slot: Int[Array, "rows words"]
    slot_of_word: Int[Array, "batch words"]


class Reading(NamedTuple):
    """What a text encoder makes of the questions."""

    states: Float[Array, "batch words text"]
    folds: Int[Array, " batch"]  # For a training row, the member that never saw it; otherwise -1.


class Output(NamedTuple):
    """Float32 logits, and attention maps for the levels that the model has."""

    logits: Float[Array, "batch answers"]
    image_attention: dict[str, Float[Array, "batch regions"]]
    word_attention: dict[str, Float[Array, "batch words"]]
    # An ensemble's `logits` are the mean of these, each of which is trained by itself.
    member_logits: Float[Array, "members batch answers"] | None = None
    # What the model sees. Times an answer's text embedding, it gives a logit for any answer at all.
    view: Float[Array, "batch channels"] | None = None
    # How hard the model looks for what each word names.
    emphasis: Float[Array, "batch words"] | None = None
    # What `logits` stacks: the co-attention's probabilities and the two regressions' scores.
    candidate_scores: Float[Array, "batch answers candidates"] | None = None


class Items(NamedTuple):
    """A set of vectors for each question: its image's regions, or its words."""

    table: Float[Array, "rows items width"]  # The compact layout.
    spread: Callable[[Array], Array]  # From that layout to [batch, items, width].
    values: Float[Array, "batch items width"]
    mask: Bool[Array, "batch items"] | None
    log_prior: Float[Array, "batch items"] | None = None  # Added to the attention's scores.

    @classmethod
    def of(cls, values: Array, mask: Array | None = None) -> "Items":
        """Plain [batch, items, width] values, for using an attention module alone."""
        return cls(values, lambda x: x, values, mask)

    def through(self, layer: Callable[[Array], Array]) -> Float[Array, "batch items features"]:
        """`layer(self.values)` for a layer that treats each item alone, at the table's cost."""
        return self.spread(layer(self.table))


def regions(
    table: Float[Array, "images regions width"], image_index: Int[Array, " batch"] | None
) -> Items:
    """Each question's image. With no index, question i is about image i."""
    if image_index is None:
        return Items.of(table)
    return Items(table, lambda x: share(x, image_index), share(table, image_index), None)


class Questions:
    """Token ids in the compact layout, and the way back to one question a row."""

    def __init__(self, tokens: Int[Array, "batch words"], packing: Packing | None = None) -> None:
        self.packing = packing
        self.mask = tokens != WordVocabulary.PAD
        position = jax.lax.broadcasted_iota(jnp.int32, tokens.shape, 1)
        position = jnp.where(self.mask, position, 0)
        self.tokens = self.packed(tokens)
        self.continues = self.packed(position) > 0  # Whether it follows a word of its question.

    def packed(self, x: Array) -> Array:
        return x if self.packing is None else take(x, self.packing.word_of_slot)

    def _spread(self, x: Array) -> Array:
        return x if self.packing is None else unpack(x, *self.packing)

    def items(self, table: Float[Array, "rows words width"]) -> Items:
        return Items(table, self._spread, self._spread(table), self.mask)
