"""Tiny models and batches, and the checks that hold a model to its equations."""

import functools
import sys

import jax
import numpy as np

from coatt_jax import models
from coatt_jax.pipeline.packing import first_slots, packing_maps
from tests.reference import abc_cnn, baselines, hiecoatt
from tests.reference.question import no_dropout

# No two axes have the same size, so a transposition cannot pass.
VOCABULARY, ANSWERS, WIDTH, HIDDEN, CHANNELS, REGIONS, WORDS = 20, 11, 12, 9, 10, 25, 7
FEATURES = np.random.default_rng(0).normal(0.3, 1, (3, REGIONS, CHANNELS)).astype(np.float32)
# (image, words): a full row, questions shorter than a trigram, repeated and unknown words.
QUESTIONS = [
    (2, [5, 9, 2, 17]),
    (0, [3]),
    (2, [4, 4, 19, 1, 8, 6, 11]),
    (1, [7, 12]),
    (0, [13, 2, 1, 15, 10]),
    (2, [16, 14, 18]),
]
EMPTY = (0, [])  # The row that pads a batch.

REFERENCES = {
    "hiecoatt": hiecoatt.hiecoatt,
    "abc_cnn": abc_cnn.abc_cnn,
    "lstm_qi": baselines.lstm_qi,
    "question_only": baselines.question_only,
}
# One of each architecture, as `model` settings.
MAIN = {
    "alternating": {},
    "parallel": {"attention": "parallel"},
    "abc_cnn": {"name": "abc_cnn", "kernel_size": 3, "pooled_grid": 2},
    "lstm_qi": {"name": "lstm_qi"},
}


def jit(function):
    """At these sizes compiling is the whole cost, so the machine code is left unoptimised."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def close(actual, expected, tolerance=2e-5):
    """Equal in structure and shape, and in value to within float32 rounding."""

    def compare(a, b):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, strict=True)

    jax.tree.map(compare, actual, expected)


def on_device(inputs):
    """The shape annotations accept JAX's arrays only."""
    return jax.tree.map(lambda x: jax.device_put(x) if isinstance(x, np.ndarray) else x, inputs)


def random_params(module, *inputs):
    """Weights large enough that every term matters, yet short of saturating a tanh."""
    rng = np.random.default_rng(1)

    def draw(path, leaf):
        scale = {"bias": 0.3, "embedding": 1}.get(path[-1].key) or 1.5 / np.sqrt(leaf.shape[0])
        return np.asarray(rng.normal(0, scale, leaf.shape), np.float32)

    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *on_device(inputs)))
    return jax.tree.map_with_path(draw, shapes["params"])


def padded(questions, words=WORDS):
    return np.array([q + [0] * (words - len(q)) for _, q in questions], np.int32)


def plain(questions, words=WORDS):
    """A model's inputs with one image and one row for each question."""
    return FEATURES[[image for image, _ in questions]], padded(questions, words)


def fast(questions, words=WORDS):
    """The same with images shared and questions packed, and a spare row as in training."""
    lengths = np.array([len(q) for _, q in questions])
    first, rows = first_slots(lengths, words)
    packing = models.Packing(*packing_maps(lengths, first, rows + 1, words))
    index = np.array([image for image, _ in questions], np.int32)
    return FEATURES, padded(questions, words), index, packing


def replace_everywhere(monkeypatch, name, replacement):
    """Replaces a function or a class in each model file that defines or imports it."""
    files = [m for key, m in sys.modules.items() if key.startswith(models.__name__)]
    holders = [file for file in files if hasattr(file, name)]
    if not holders:
        raise LookupError(f"coatt_jax.models has no {name}")
    for file in holders:
        monkeypatch.setattr(file, name, replacement)


class Subject:
    """A model with random weights, beside its equations with the same weights."""

    def __init__(self, name="hiecoatt", precision="float32", width=WIDTH, **options):
        settings = {"name": name, "width": width, "hidden": HIDDEN, "reduced_channels": 4}
        self.model = models.build(settings | options, VOCABULARY, ANSWERS, precision)
        self.params = random_params(self.model, *plain(QUESTIONS))
        self.equations = functools.partial(REFERENCES[name], self.params, **options)
        self.apply = jit(lambda params, *inputs: self.model.apply({"params": params}, *inputs))

    def __call__(self, *inputs):
        return jax.device_get(self.apply(self.params, *inputs))

    def check(self, output, questions, drop=no_dropout, tolerance=2e-5):
        """The logits and every map match the equations, and padding has no attention."""
        assert output.logits.shape == (len(questions), ANSWERS)
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(output))
        for row, (image, words) in enumerate(questions):
            if words:
                logits, a_v, a_q = self.equations(FEATURES[image].astype(np.float64), words, drop)
                a_q = {k: np.pad(a, (0, WORDS - len(words))) for k, a in a_q.items()}
                actual = jax.tree.map(lambda x, row=row: x[row], output)
                close(actual, models.Output(logits, a_v, a_q), tolerance)

    def check_layout(self, layout):
        questions = [*QUESTIONS[:3], EMPTY, *QUESTIONS[3:], EMPTY]
        self.check(self(*layout(questions)), questions)

    def check_alone(self):
        """A question has the same logits alone and unpadded as padded among others."""
        question = QUESTIONS[0]
        alone = self(*plain([question], words=len(question[1])))
        close(alone.logits, self(*plain([*QUESTIONS, EMPTY, question])).logits[-1:], 5e-6)


@functools.cache
def main(name):
    """A subject that tests share, to compile it once. They must not change it."""
    return Subject(**MAIN[name])
