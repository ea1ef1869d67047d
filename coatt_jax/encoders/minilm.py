"""A BERT-like sentence encoder, such as multilingual MiniLM (Reimers and Gurevych 2020)."""

import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from coatt_jax.devices.precision import products_in
from coatt_jax.devices.tuning import compiled
from coatt_jax.encoders import loading
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.dense import Dense, dense_params
from coatt_jax.encoders.transformer import Attention, Sizes, gelu, norm_params
from coatt_jax.encoders.weights import CONFIG, Checkpoint, Tensors
from coatt_jax.errors import UserError
from coatt_jax.text.packing import first_slots
from coatt_jax.text.tokenizer import joined

# Each clause is encoded by itself, so that a greeting does not shift the states of the question.
CLAUSE_MARKS = frozenset(",;:!?.。、؟،")
WORDS_AT_ONCE = 48  # A longer clause is encoded in blocks.
# Texts lie end to end in rows of this many subwords, or for a lone question the fewest that do.
ROW, ROWS, LONE_ROWS = 128, 4, (16, 32, 128)
_LAYERS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "out": "attention.output.dense",
}


class Layer(nn.Module):
    sizes: Sizes

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        norm = functools.partial(nn.LayerNorm, self.sizes.epsilon)
        x = norm(name="norm1")(x + Attention(self.sizes.heads, name="attention")(x, x, mask))
        hidden = gelu(Dense(self.sizes.hidden, name="up")(x), self.sizes)
        return norm(name="norm2")(x + Dense(self.sizes.width, name="down")(hidden))


class Bert(nn.Module):
    """Embedded subwords [rows, subwords, width] to their states. `texts` tells whose each is."""

    sizes: Sizes

    @nn.compact
    def __call__(self, embedded: jax.Array, texts: jax.Array) -> jax.Array:
        x = nn.LayerNorm(self.sizes.epsilon, name="norm")(embedded)
        for i in range(self.sizes.depth):
            x = Layer(self.sizes, name=f"layer{i}")(x, texts[:, :, None] == texts[:, None])
        return x


def letters(piece: str) -> int:
    """How many a subword stands for."""
    return 1 if piece in ("<unk>", "[UNK]") else len(piece.lstrip("▁").removeprefix("##"))


def overlaps(words: Any, subwords: Any) -> Any:
    """From the letter counts of each, in NumPy or JAX: how many each word shares with each subword.

    A little is added, so that a word which shares none gets the mean.
    """
    word_ends, ends = words.cumsum()[:, None], subwords.cumsum()[None]
    starts = (word_ends - words[:, None]).clip(min=ends - subwords[None])
    return (word_ends.clip(max=ends) - starts).clip(0) + 1e-6


def convert(tensors: Tensors, depth: int) -> tuple[Params, np.ndarray]:
    """`Bert`'s parameters, and what each position adds to a subword's embedding."""
    params = {"norm": norm_params(tensors, "embeddings.LayerNorm")}
    for i in range(depth):
        at = f"encoder.layer.{i}"
        params[f"layer{i}"] = {
            "attention": {ours: dense_params(tensors, f"{at}.{x}") for ours, x in _LAYERS.items()},
            "norm1": norm_params(tensors, f"{at}.attention.output.LayerNorm"),
            "up": dense_params(tensors, f"{at}.intermediate.dense"),
            "down": dense_params(tensors, f"{at}.output.dense"),
            "norm2": norm_params(tensors, f"{at}.output.LayerNorm"),
        }
    positions = tensors["embeddings.position_embeddings.weight"]
    return params, positions + tensors["embeddings.token_type_embeddings.weight"][:1]


# A run reads its questions and, through the model that it has saved, those of its report.
_tokenizer = functools.lru_cache(1)(Checkpoint.tokenizer)


@functools.lru_cache(1)
def _network(checkpoint: Checkpoint, sizes: Sizes, precision: str) -> tuple[Any, Any, np.ndarray]:
    """The compiled network, the look-up of its subwords, and its positions."""
    tensors = checkpoint.tensors()
    params, positions = convert(tensors, sizes.depth)
    variables = jax.device_put({"params": loading.cast(params, precision)}, jax.local_devices()[0])
    table = functools.partial(tensors.rows, "embeddings.word_embeddings.weight")
    apply = compiled(Bert(sizes).apply, wide_vectors=False)
    return functools.partial(apply, variables), table, positions


class TextEncoder:
    """Gives each word a vector in its context. Weights and tokenizer are loaded on first use."""

    def __init__(self, checkpoint: Checkpoint, precision: str) -> None:
        self.checkpoint, self.precision = checkpoint, precision
        config = checkpoint.json(CONFIG)
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise UserError(f"--config.text_encoder takes a BERT model, unlike {checkpoint.name}.")
        names = "hidden_size num_hidden_layers num_attention_heads intermediate_size layer_norm_eps"
        self.sizes = Sizes(*(config[name] for name in names.split()), tanh_gelu=False)  # type: ignore[misc]
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any, np.ndarray] | None = None

    @functools.cached_property
    def tokenizer(self) -> Any:
        return _tokenizer(self.checkpoint)

    def read(self, questions: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """float16 [words, width] for each question: the mean state of each word's subwords."""
        windows = list(map(self._split_into_windows, questions))
        states = iter(self.states(list(itertools.chain(*windows))))
        return [
            self._pool_by_word(words, rows, list(itertools.islice(states, len(rows))))
            for words, rows in zip(questions, windows, strict=True)
        ]

    def _split_into_windows(self, words: Sequence[str]) -> list[list[int]]:
        """All subword ids of `words`, in rows of at most `ROW` ids that have both end marks."""
        runs = [list(run) for _, run in itertools.groupby(words, CLAUSE_MARKS.__contains__)]
        blocks = [
            run[i : i + WORDS_AT_ONCE] for run in runs for i in range(0, len(run), WORDS_AT_ONCE)
        ]
        windows = []
        for block in blocks:
            first, *ids, last = self.tokenizer.encode(joined(block)).ids
            offsets = range(0, len(ids) or 1, ROW - 2)
            windows += [[first, *ids[offset : offset + ROW - 2], last] for offset in offsets]
        return windows

    def _pool_by_word(
        self, words: Sequence[str], windows: list[list[int]], states: list[np.ndarray]
    ) -> np.ndarray:
        """The end marks of a window belong to no word."""
        pieces = [letters(self.tokenizer.id_to_token(i)) for ids in windows for i in ids[1:-1]]
        shared = overlaps(np.array(list(map(len, words))), np.array(pieces, int))
        inner_states = np.concatenate([each[1:-1] for each in states])
        return (shared / shared.sum(1, keepdims=True) @ inner_states).astype(np.float16)

    def states(self, texts: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """transformers' `last_hidden_state` for each text's ids."""
        with self._loading:
            self._loaded = self._loaded or _network(self.checkpoint, self.sizes, self.precision)
        apply, table, positions = self._loaded
        lengths, rows, row = np.array([len(ids) for ids in texts]), ROWS, ROW
        if len(texts) == 1:
            rows, row = 1, next(size for size in LONE_ROWS if size >= lengths[0])
        starts, used = first_slots(lengths, row)
        ids, places, owners = np.zeros((3, -(-used // rows), rows * row), np.int32)
        for owner, (start, text) in enumerate(zip(starts, texts, strict=True), 1):
            slots = slice(start, start + len(text))
            ids.ravel()[slots], owners.ravel()[slots] = text, owner
            places.ravel()[slots] = range(len(text))
        with products_in(self.precision):
            batches = [
                apply((table(i) + positions[p]).reshape(rows, row, -1), o.reshape(rows, row))
                for i, p, o in zip(ids, places, owners, strict=True)
            ]
        states = np.concatenate(jax.device_get(batches)).reshape(-1, self.sizes.width)
        return [states[start : start + n] for start, n in zip(starts, lengths, strict=True)]
