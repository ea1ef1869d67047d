import functools

import jax
import numpy as np
import pytest

from coatt_jax import models
from coatt_jax.devices.tuning import kernel_platform
from coatt_jax.models.grounded.pretrained import NEIGHBOURHOODS, compute_spatial_bias
from coatt_jax.vectors import unit
from tests.models.harness import (
    ANSWERS,
    CHANNELS,
    EMPTY,
    FEATURES,
    QUESTIONS,
    VOCABULARY,
    WORDS,
    close,
    fast,
    jit,
    on_device,
    plain,
)
from tests.reference import grounded as reference

KNOWN, HEADS, CODES, MEMBERS = 15, 2, 6, 3


def pretrained():
    rng = np.random.default_rng(2)
    shapes = {
        "keys": (CHANNELS, HEADS),
        "values": (HEADS, CHANNELS, CHANNELS // HEADS),
        "out": (CHANNELS, CHANNELS),
        "out_bias": (CHANNELS,),
        "centre": (CHANNELS,),
        "word_queries": (KNOWN, CHANNELS),
        "word_codes": (KNOWN, CODES),
        "word_meanings": (KNOWN, CODES),
        "answer_meanings": (ANSWERS, CODES),
        "answer_embeddings": (ANSWERS, CHANNELS),
        "answer_codes": (ANSWERS, CODES),
        "log_counts": (ANSWERS,),
    }
    arrays = {name: rng.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    arrays["word_meanings"][:2] = 0
    parts = rng.integers(VOCABULARY, size=(ANSWERS, 2), dtype="i4")
    return {
        **arrays,
        "feature_scale": np.float32(2),
        "spread": np.float32(1),
        "answer_words": parts,
    }


FROZEN = pretrained()


def build(**settings):
    settings = {"name": "grounded", "width": 12, "members": MEMBERS, **settings}
    return models.build(settings, VOCABULARY, ANSWERS, "float32")


def run(model, params, inputs):
    return jax.device_get(jit(model.apply)({"params": params, "pretrained": FROZEN}, *inputs))


@pytest.fixture(scope="module")
def untrained():
    def initialise(*inputs):
        rngs = {"params": jax.random.key(0, impl="rbg")}
        return build().apply({"pretrained": FROZEN}, *inputs, rngs=rngs, mutable="params")[1]

    return jax.device_get(jit(initialise)(*plain(QUESTIONS))["params"])


@pytest.fixture(scope="module")
def trained(untrained):
    rng = np.random.default_rng(3)
    return jax.tree.map(lambda x: x + rng.normal(0, 0.1, x.shape).astype("f4"), untrained)


def test_untrained_it_matches_words_to_regions_and_regions_to_answers(untrained):
    output = run(build(uniform="words"), untrained, plain(QUESTIONS))
    queries = np.pad(FROZEN["word_queries"], ((0, VOCABULARY - KNOWN), (0, 0)))
    for row, (image, words) in enumerate(QUESTIONS):
        regions, shown, maps = FEATURES[image].astype(float), 0, []
        for share, follow in ((0.4, 0), (0.2, 1.5), (0.2, 1), (0.2, 0)):
            match = follow * regions @ queries[words].mean(0)
            weights = np.exp((regions @ FROZEN["keys"]).T + match)
            weights /= weights.sum(1, keepdims=True)
            heads = [a @ (regions @ w) for a, w in zip(weights, FROZEN["values"], strict=True)]
            pooled = np.concatenate(heads) @ FROZEN["out"] + FROZEN["out_bias"]
            shown += share * pooled / np.linalg.norm(pooled)
            maps.append(weights.mean(0))
        logits = 50 * FROZEN["answer_embeddings"] @ shown + 0.5 * FROZEN["log_counts"]
        close(output.logits[row], logits, 1e-4)
        close([output.image_attention[k][row] for k in ("word", "phrase", "question")], maps[1:])


def test_padding_packing_and_shared_images_change_nothing(trained):
    expected = run(build(), trained, plain(QUESTIONS))
    found = run(build(), trained, fast([*QUESTIONS, EMPTY], words=9))
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(found))
    close(found.logits[:-1], expected.logits, 1e-4)
    for level, weights in expected.word_attention.items():
        close(found.word_attention[level][:-1], np.pad(weights, ((0, 0), (0, 2))))
        close(found.image_attention[level][:-1], expected.image_attention[level])
        close(weights.sum(1), np.ones(len(QUESTIONS)))

    assert found.member_logits.std(0).min() > 0
    close(found.member_logits.mean(0), found.logits)


def test_uniform_attention_is_uniform(trained):
    output = run(build(uniform="image"), trained, plain(QUESTIONS))
    assert all(np.ptp(weights) == 0 for weights in output.image_attention.values())


@pytest.mark.parametrize("side", [14, 28])
def test_each_neighbourhood_peaks_at_its_offset_on_any_grid(side):
    match = np.zeros((side, side), "f4")
    match[side // 2, side // 2 - 1] = 50
    maps = np.asarray(jit(compute_spatial_bias)(on_device(match.reshape(1, -1))))[
        0, -len(NEIGHBOURHOODS) :
    ]
    for found, (down, right, _) in zip(maps, NEIGHBOURHOODS, strict=True):
        step = side // 14
        assert divmod(found.argmax(), side) == (
            side // 2 + step * down,
            side // 2 - 1 + step * right,
        )


TEXT, HIDDEN, ROWS = 5, 7, 9


def noise(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype("f4")


def with_encoder():
    """A model's variables with every term, and its questions' states."""
    shapes = {"up": (CHANNELS, HIDDEN), "up_bias": (HIDDEN,), "down": (HIDDEN, CHANNELS)}
    shapes |= {"down_bias": (CHANNELS,), "slope": (CHANNELS, CHANNELS), "text_centre": (TEXT,)}
    known = (
        FROZEN | {k: noise(*shape) for k, shape in shapes.items()} | {"text_scale": np.float32(0.7)}
    )
    memory = {
        "question_centre": noise(TEXT) / 4,
        "question_axes": noise(TEXT, 4),
        "photo_centre": noise(CHANNELS) / 4,
        "photo_axes": noise(CHANNELS, 3),
        "questions": unit(noise(ROWS, 4)),
        "photo_of_row": np.arange(ROWS) % 2,
        "weights": noise(ROWS, ANSWERS - 2),
        "question_only_weights": noise(ROWS - 3, ANSWERS - 2),
        "stacking_weights": noise(2, 4),
    }
    wholes = np.array([reference.pooled(known, x.T, 0)[0] for x in FEATURES[:2]], "f4")
    memory["photos"] = unit((wholes - memory["photo_centre"]) @ memory["photo_axes"])
    adapter = {"gate": noise(3 * TEXT), "gate_bias": np.float32(0.5), "centre": noise(TEXT)}
    adapter["offset"] = noise(TEXT, TEXT)
    variables = {"pretrained": known, "kernel_ridge": memory, "text_adapter": adapter}
    return variables, noise(len(QUESTIONS), WORDS, TEXT)


@pytest.mark.parametrize("encoder", [False, True])
def test_it_follows_its_equations(encoder):
    frozen, states = with_encoder() if encoder else ({"pretrained": FROZEN}, None)
    folds = np.array([-1, -1, 0, 2, -1, -1])
    inputs = on_device(
        (*fast(QUESTIONS), models.Reading(*on_device((states, folds))) if encoder else None)
    )
    initialise = functools.partial(
        build().apply, rngs={"params": jax.random.key(0)}, mutable="params"
    )
    shapes = jax.eval_shape(initialise, frozen, *inputs)[1]["params"]
    params = jax.tree.map(lambda x: noise(*x.shape) / 2, shapes)
    output = jax.device_get(jit(build().apply)(frozen | {"params": params}, *inputs))

    for row, (image, words) in enumerate(QUESTIONS):
        fold, E = (folds[row], states[row, : len(words)].T.astype(float)) if encoder else (-1, None)
        members = [jax.tree.map(lambda x, i=i: x[i], params["members"]) for i in range(MEMBERS)]
        members = members if fold < 0 else members[fold : fold + 1]
        logits, a_v, a_q = reference.grounded(
            members, frozen, FEATURES[image].T.astype(float), words, E
        )
        close(output.logits[row], logits, 2e-4)
        close(np.array([output.image_attention[k][row] for k in reference.LEVELS]), a_v, 1e-4)
        close(
            np.array([output.word_attention[k][row, : len(words)] for k in reference.LEVELS]),
            a_q,
            1e-4,
        )


def test_gradients_are_those_of_finite_differences_in_float64(trained):
    with jax.enable_x64(True):
        model = models.build(
            {"name": "grounded", "width": 12, "members": MEMBERS}, VOCABULARY, ANSWERS, "float64"
        )
        inputs, params = on_device(fast(QUESTIONS)), jax.tree.map(np.float64, trained)

        def loss(params):
            return jax.nn.log_softmax(
                model.apply({"params": params, "pretrained": FROZEN}, *inputs).logits
            )[:, 0].sum()

        function, direction = (
            jit(jax.value_and_grad(loss)),
            jax.tree.map(lambda x: np.float64(noise(*x.shape)), params),
        )
        up, down = (
            function(jax.tree.map(lambda x, d, s=s: x + s * d, params, direction))[0]
            for s in (1e-7, -1e-7)
        )
        slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, function(params)[1], direction)))
        assert slope == pytest.approx(float(up - down) / 2e-7, rel=1e-6)


def test_the_gpu_forms_give_the_plain_loss_and_gradients(trained):
    model = models.build(
        {"name": "grounded", "width": 12, "members": MEMBERS}, VOCABULARY, ANSWERS, "float64"
    )

    def compute_loss(params):
        variables, rngs = {"params": params, "pretrained": FROZEN}, {"dropout": jax.random.key(0)}
        output = model.apply(variables, *on_device(fast(QUESTIONS)), train=True, rngs=rngs)
        return jax.nn.logsumexp(output.member_logits, axis=-1).sum()

    with jax.enable_x64(True):
        function, params = jit(jax.value_and_grad(compute_loss)), jax.tree.map(np.float64, trained)
        expected = function(params)
        with kernel_platform("gpu"):
            close(function(params), expected, tolerance=1e-9)
