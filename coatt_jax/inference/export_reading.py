"""The steps of `QuestionEncoder` that are arithmetic on ids, for one padded question."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.encoders import minilm
from coatt_jax.models.grounded.pretrained import unit
from coatt_jax.pipeline.reading import CONTEXT_SHARE, QuestionEncoder, find_nearest_token_ids
from coatt_jax.text import WordVocabulary


class Weights(NamedTuple):
    network: Any
    embeddings: np.ndarray
    positions: np.ndarray
    letters: np.ndarray  # How many each subword stands for.
    prototypes: np.ndarray


class TracedQuestionEncoder:
    def __init__(self, question_encoder: QuestionEncoder) -> None:
        encoder = question_encoder.text_encoder
        assert encoder
        tensors, self._network = encoder.checkpoint.tensors(), minilm.Bert(encoder.sizes)
        embeddings = tensors["embeddings.word_embeddings.weight"]
        network, positions = minilm.convert(tensors, encoder.sizes.depth)
        pieces = (encoder.tokenizer.id_to_token(i) or "" for i in range(len(embeddings)))
        self.weights = Weights(
            network,
            embeddings,
            positions[: minilm.ROW],
            np.array(list(map(minilm.letters, pieces)), np.int32),
            np.asarray(question_encoder.prototypes, np.float32),
        )

    def __call__(
        self, weights: Weights, words: jax.Array, letters: jax.Array, subwords: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Each word's id, or its nearest word's, and its state. `subwords` is whole windows."""
        windows = subwords.reshape(-1, minilm.ROW)
        is_real, ids = windows >= 0, windows.clip(0)
        embedded = weights.embeddings[ids] + weights.positions[None]
        states: Any = self._network.apply({"params": weights.network}, embedded, is_real)
        index = jnp.arange(minilm.ROW)[None]
        is_inner = ((index > 0) & (index < is_real.sum(1, keepdims=True) - 1)).ravel()
        piece_letters = weights.letters[ids.ravel()] * is_inner
        shares = minilm.overlaps(letters.clip(0), piece_letters) * is_inner[None]
        shares /= shares.sum(1, keepdims=True).clip(1e-9)
        is_word = (words > WordVocabulary.PAD)[:, None]
        vectors = shares @ states.reshape(-1, states.shape[-1]) * is_word
        vectors = jax.lax.reduce_precision(vectors, 5, 10)  # To float16, as `TextEncoder.read`.

        mean = vectors.sum(0, keepdims=True) / is_word.sum().clip(1)
        nearest = find_nearest_token_ids(
            unit(vectors - CONTEXT_SHARE * mean) @ weights.prototypes.T
        )
        return jnp.where(words == WordVocabulary.UNKNOWN, nearest, words), vectors
