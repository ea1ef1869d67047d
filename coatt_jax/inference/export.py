"""A saved model and its towers as one `jax.export` function, from pixels and ids to probabilities.

docs/guides/export.md describes its inputs, and what of `Answerer` it leaves out.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from coatt_jax.devices.precision import products_in
from coatt_jax.encoders import loading
from coatt_jax.encoders.encoder import features
from coatt_jax.encoders.minilm import CLAUSE_MARKS, ROW, WORDS_AT_ONCE
from coatt_jax.encoders.weights import TOKENIZER
from coatt_jax.errors import UserError
from coatt_jax.inference.export_reading import TracedQuestionEncoder
from coatt_jax.models import Reading
from coatt_jax.storage import readable
from coatt_jax.text import tokenizer
from coatt_jax.workdir.saved import SavedModel

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")
PRECISION = "float32"  # The one type that is fast, and gives the same results, on all of them.
MAX_BYTES = 2 * 10**9  # A FlatBuffer ends at 2 GiB.


def exported(saved: SavedModel) -> jax.export.Exported:
    """It takes any number of pairs of a photo and a question, of any length."""
    spec = dataclasses.replace(saved.encoder, precision=PRECISION)
    saved = dataclasses.replace(saved, encoder=spec)
    towers, params = zip(*(loading.load(each, PRECISION) for each in spec.backbones), strict=True)
    reader = TracedQuestionEncoder(saved.question_encoder) if saved.text_encoder else None
    weights = params, jax.tree.map(_widened, saved.variables), reader and reader.weights
    if (size := sum(each.nbytes for each in jax.tree.leaves(weights))) > MAX_BYTES:
        raise UserError(
            f"This model and its towers take {readable(size)}, and an artifact can hold "
            f"{readable(MAX_BYTES)}. Train with smaller towers, or use `coatt serve`."
        )

    def answer(weights: Any, pixels: Sequence[jax.Array], words: jax.Array, *text: Any) -> Any:
        params, variables, text_weights = weights
        regions = features(spec, towers, params, [each[None] for each in pixels])
        regions = jax.lax.reduce_precision(regions, 8, 7)  # To bfloat16, as in the feature store.
        inputs: list[Any] = [words.clip(0)[None]]
        if reader:
            ids, states = reader(text_weights, words.clip(0), *text)
            inputs = [ids[None], None, None, Reading(states[None], jnp.full(1, -1))]
        output: Any = saved.module.apply(variables, regions, *inputs)
        return jax.nn.softmax(output.logits[0] / saved.temperature)

    def answer_all(*inputs: Any) -> jax.Array:
        # Behind a barrier, the compiler does not try to fold the weights.
        held = jax.lax.optimization_barrier(weights)
        with products_in(PRECISION):
            return jax.vmap(lambda *one: answer(held, *one))(*inputs)

    batch, word_blocks, windows = jax.export.symbolic_shape("batch, word_blocks, windows")
    sides = [each.image_size for each in spec.backbones]
    pixels = [jax.ShapeDtypeStruct((batch, side, side, 3), np.uint8) for side in sides]
    lengths = zip(_lengths(saved), (word_blocks, word_blocks, windows), strict=False)
    rows = [jax.ShapeDtypeStruct((batch, size * count), np.int32) for size, count in lengths]
    return jax.export.export(jax.jit(answer_all), platforms=PLATFORMS)(pixels, *rows)


def about(saved: SavedModel) -> dict[str, Any]:
    """What a caller needs to make the function's inputs and to name its outputs."""
    token = tokenizer._VERBATIM_TOKEN if saved.words.verbatim else tokenizer._TOKEN
    described = {
        "answers": saved.answers.answers,
        "images": [
            [each.image_size, int(Image.Resampling[each.interpolation])]
            for each in saved.encoder.backbones
        ],
        "lengths": _lengths(saved),
        "max_words": saved.max_words,
        "invisible_pattern": f"(?V1){tokenizer._INVISIBLE.pattern}",
        "word_pattern": f"(?V1x){token.pattern}",
        "words": {word: i for i, word in enumerate(saved.words.words) if word in saved.words},
    }
    if saved.text_encoder:
        described["needless_space"] = f"(?V1){tokenizer._NEEDLESS_SPACE.pattern}"
        described["clause_marks"] = sorted(CLAUSE_MARKS)
        described["tokenizer"] = saved.text_encoder.text(TOKENIZER)
    return described


def _lengths(saved: SavedModel) -> list[int]:
    """The word ids, letter counts and subword ids are padded to a multiple of these."""
    words = min(saved.max_words, WORDS_AT_ONCE)
    return [words, words, ROW] if saved.text_encoder else [words]


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(PRECISION) if array.dtype == np.float16 else array
