"""Builds the frozen variables of `GroundedCoAtt` from the backbone and the training split."""

import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.encoders.siglip_text import embed_answers, has_text_tower
from coatt_jax.features.reader import Features
from coatt_jax.features.texts import stored_embeddings
from coatt_jax.models.grounded.pretrained import CODES
from coatt_jax.pipeline.corpus import Corpus, pad
from coatt_jax.recipes.grounded.pooling import compute_photo_statistics, load_pooling_head
from coatt_jax.text import WordVocabulary
from coatt_jax.vectors import compute_principal_components, unit

EMBEDDED_WORDS = 10_000  # Each costs about a tenth of a photo. Rarer ones are learned.
EMBEDDED_WORDS_WITH_ENCODER = 2000
MIN_EMBEDDED_WORDS, WORDS_PER_PHOTO = 500, 2  # Keep the text tower's time below extraction's.
CODE_SCALE = 32  # Brings the codes of everyday words to about unit variance.
ANSWER_PARTS = 4
# Long answers cost the text tower the most. Past the first answers, rare ones are not embedded.
MIN_EMBEDDED_ANSWERS, MAX_RARE_ANSWER_WORDS, MIN_LONG_ANSWER_COUNT = 100, 2, 3
SAMPLED_PHOTOS = 256
FIRST_WORD = WordVocabulary.UNKNOWN + 1

_unit = functools.partial(unit, shortest=0.05)
Arrays = dict[str, Any]
_log = logging.getLogger(__name__)


def build_pretrained_variables(
    corpus: Corpus,
    features: Features,
    encoder: EncoderSpec,
    cache_dir: str,
    check_stop: Callable[[], None] = lambda: None,
) -> dict[str, Arrays]:
    """The `pretrained` collection. Without SigLIP it holds a plain mean, and no word's meaning."""
    train, answers = corpus.splits["train"].as_written(), corpus.answers.answers
    states, photos = train.states, np.unique(train.images)
    table_size = min(len(corpus.words), EMBEDDED_WORDS_WITH_ENCODER if states else EMBEDDED_WORDS)
    word_limit = max(MIN_EMBEDDED_WORDS, WORDS_PER_PHOTO * len(photos)) if states else table_size
    words = corpus.words.words[FIRST_WORD : min(table_size, word_limit)]
    backbone, reads_texts = encoder.backbones[0], has_text_tower(encoder.backbones)

    def embed(texts: Sequence[str]) -> np.ndarray:
        if not (reads_texts and texts):
            return np.zeros((len(texts), encoder.channels), np.float32)
        return stored_embeddings(texts, backbone, encoder.precision, cache_dir, check_stop)

    if not reads_texts:
        _log.warning(
            "The `best` recipe is made for SigLIP alone: on this backbone, words and answers start "
            "with no meaning. The `alternating` variant, the paper's recipe, may do better."
        )
    head = load_pooling_head(encoder, with_mlp=bool(states))
    counts = np.bincount(train.labels.ravel(), train.weights.ravel(), len(answers))
    answer_vectors, bare_vectors = _embed_answers(answers, counts, embed)
    texts = _project_texts(_unit(embed(words)), answer_vectors, bare_vectors, head, table_size)
    photos = photos[:: -(-len(photos) // SAMPLED_PHOTOS)]
    queries = texts["word_queries"][: FIRST_WORD + len(words)] if states and reads_texts else None
    if queries is None:
        del texts["word_embeddings"]
    statistics = compute_photo_statistics(features, photos, head, encoder.layer_count, queries)
    parts = [head, statistics, texts]
    if states:
        sample = np.concatenate(states[:: -(-len(states) // 2000)], dtype=np.float32)
        parts.append(
            {"text_centre": sample.mean(0), "text_scale": (sample - sample.mean(0)).std() + 1e-6}
        )
    arrays = {
        name: np.array(x, np.float32, order="C") for part in parts for name, x in part.items()
    }
    log_counts = np.log1p(counts)
    tokens = [corpus.words.tokenize(each.replace("_", " "))[:ANSWER_PARTS] for each in answers]
    arrays["answer_words"] = pad(list(map(corpus.words.encode, tokens)), ANSWER_PARTS)
    arrays["log_counts"] = (log_counts - log_counts.mean()).astype(np.float32)
    return {"pretrained": arrays}


def _embed_answers(
    answers: list[str], counts: np.ndarray, embed: Callable[[list[str]], np.ndarray]
) -> list[np.ndarray]:
    """`embed_answers`, except that long, rare answers get the mean vector of the others."""
    lengths = np.array([len(answer.split()) for answer in answers])
    is_embedded = (lengths <= MAX_RARE_ANSWER_WORDS) | (counts >= MIN_LONG_ANSWER_COUNT)
    is_embedded[:MIN_EMBEDDED_ANSWERS] = True
    rows = np.where(is_embedded, is_embedded.cumsum() - 1, -1)
    embedded = embed_answers(list(itertools.compress(answers, is_embedded)), embed)
    return [np.vstack([vectors, vectors.mean(0)])[rows] for vectors in embedded]


def _project_texts(
    words: np.ndarray, answers: np.ndarray, bare: np.ndarray, head: Arrays, table_size: int
) -> Arrays:
    """Centred, since what all texts share tells none apart, and unreadable ones share all."""
    answers = answers - answers.mean(0)
    meanings = np.concatenate([words, bare]) - bare.mean(0)
    word_meanings, answer_meanings = np.split(_unit(_reduce_dimensions(meanings)), [len(words)])
    words = words - words.sum(0) / max(len(words), 1)
    projection = np.concatenate(list(head["values"]), axis=1) @ head["out"]
    padding = (FIRST_WORD, table_size - FIRST_WORD - len(words)), (0, 0)
    by_word = {
        "word_embeddings": words,
        "word_queries": words @ projection.T,
        "word_codes": CODE_SCALE * _reduce_dimensions(words),
        "word_meanings": word_meanings,
    }
    return {
        **{name: np.pad(rows, padding) for name, rows in by_word.items()},
        "answer_meanings": answer_meanings,
        "answer_embeddings": answers,
        "answer_codes": CODE_SCALE * _reduce_dimensions(answers),
    }


def _reduce_dimensions(vectors: np.ndarray) -> np.ndarray:
    """Coordinates along the main axes of `vectors`."""
    return vectors @ compute_principal_components(vectors, CODES)
