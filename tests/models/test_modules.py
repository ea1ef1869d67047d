"""Each public module, used alone, against its equations."""

import jax
import numpy as np
import pytest

from coatt_jax import models
from tests.models.harness import (
    QUESTIONS,
    REGIONS,
    VOCABULARY,
    WIDTH,
    WORDS,
    close,
    jit,
    on_device,
    padded,
    random_params,
)
from tests.reference import abc_cnn, hiecoatt, question

TOKENS = padded(QUESTIONS)
MASK = TOKENS != 0
CONTINUES = MASK & (np.arange(WORDS) > 0)
BATCH = len(TOKENS)


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


# Padding holds noise, which no result may depend on.
Q, V, G = noise(BATCH, WORDS, WIDTH), noise(BATCH, REGIONS, WIDTH), noise(BATCH, WIDTH)
WORD_ITEMS, REGION_ITEMS = models.Items.of(*on_device((Q, MASK))), models.Items.of(on_device(V))


def run(module, *inputs):
    """Random parameters, and the output for each question."""
    inputs = on_device(inputs)
    params = random_params(module, *inputs)
    output = jax.device_get(jit(lambda p: module.apply({"params": p}, *inputs))(params))
    return params, [jax.tree.map(lambda x, i=i: x[i], output) for i in range(BATCH)]


def words(x, i):
    """Question i's words as columns, without padding."""
    return x[i, MASK[i]].T.astype(np.float64)


def regions(i):
    return V[i].T.astype(np.float64)


def over_words(vector, weights):
    return vector, np.pad(weights, (0, WORDS - len(weights)))


def test_word_level():
    p, rows = run(models.WordLevel(VOCABULARY, WIDTH), TOKENS)
    for i, (_, ids) in enumerate(QUESTIONS):
        close(rows[i][MASK[i]].T, question.word_level(p, ids))


@pytest.mark.parametrize(
    ("module", "equations"),
    [
        pytest.param(models.PhraseLevel(), question.phrase_level, id="phrase"),
        pytest.param(models.QuestionLevel(), question.question_level, id="question"),
    ],
)
def test_level(module, equations):
    p, rows = run(module, Q, CONTINUES)
    for i, row in enumerate(rows):
        close(row[MASK[i]].T, equations(p, words(Q, i)))


def test_hierarchy():
    p, rows = run(models.QuestionHierarchy(VOCABULARY, WIDTH), models.Questions(on_device(TOKENS)))
    for i, (_, ids) in enumerate(QUESTIONS):
        close({level: x[MASK[i]].T for level, x in rows[i].items()}, question.hierarchy(p, ids))


def test_attention_without_a_guide_has_no_w_g():
    p, rows = run(models.Attend(), WORD_ITEMS)
    assert set(p) == {"w_x", "w_hx"}
    for i, row in enumerate(rows):
        close(tuple(row), over_words(*hiecoatt.A(p, words(Q, i))))


def test_guided_attention():
    p, rows = run(models.Attend(), REGION_ITEMS, G)
    for i, row in enumerate(rows):
        close(tuple(row), hiecoatt.A(p, regions(i), G[i]))


def test_affinity_is_zero_at_padding():
    w_b = {"kernel": noise(WIDTH, WIDTH) / 2, "bias": 0}
    c = np.asarray(jit(models.affinity)(Q @ w_b["kernel"], V, MASK))
    assert not c[~MASK].any()
    for i in range(BATCH):
        close(c[i, MASK[i]], hiecoatt.affinity(w_b, regions(i), words(Q, i)))


@pytest.mark.parametrize("options", [{}, {"uniform_image": True}, {"uniform_words": True}], ids=str)
@pytest.mark.parametrize(
    ("module", "equations", "more"),
    [
        pytest.param(models.ParallelCoAttention, hiecoatt.parallel, {}, id="parallel"),
        pytest.param(models.AlternatingCoAttention, hiecoatt.alternating, {}, id="alternating"),
        pytest.param(models.AlternatingCoAttention, hiecoatt.alternating, {"rounds": 3}, id="3"),
    ],
)
def test_co_attention(module, equations, more, options):
    p, rows = run(module(**options, **more), REGION_ITEMS, WORD_ITEMS)
    for i, (v_hat, q_hat) in enumerate(rows):
        image, text = equations(p, regions(i), words(Q, i), **options, **more)
        close((tuple(v_hat), tuple(q_hat)), (image, over_words(*text)))


def test_answer_layers():
    x = noise(3, BATCH, WIDTH)
    p, rows = run(models.AnswerLayers(answers=5, hidden=9), list(x))
    for i, row in enumerate(rows):
        close(row, hiecoatt.answer_layers(p, *x[:, i]))


@pytest.mark.parametrize("size", [1, 3, 5])
def test_configurable_convolution(size):
    image = noise(BATCH, 4, 7, 3)
    p, rows = run(models.ConfigurableConvolution(size), image, G)
    for i, row in enumerate(rows):
        close(row, abc_cnn.convolution(p, image[i], G[i], size))


def test_an_even_kernel_is_refused():
    with pytest.raises(ValueError, match="must be odd"):
        run(models.ConfigurableConvolution(2), noise(BATCH, 4, 7, 3), G)


@pytest.mark.parametrize(
    "settings",
    [{"attention": "paralel"}, {"uniform": "word"}, {"attention": "parallel", "rounds": 2}],
)
def test_a_setting_that_would_do_nothing_is_refused(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        models.HieCoAtt(5, 5, **settings)
