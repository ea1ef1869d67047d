"""Gradients, several of which are hand-written, against central differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from coatt_jax.devices.tuning import kernel_platform
from tests.models.harness import (
    ANSWERS,
    EMPTY,
    MAIN,
    QUESTIONS,
    Subject,
    close,
    fast,
    jit,
    on_device,
    plain,
)

BATCH = [*QUESTIONS[:2], EMPTY, *QUESTIONS[2:]]
STEP = 1e-6


def loss_and_gradient(subject, layout, train):
    """The training loss as a function of the weights and features, and the point to test at."""
    features, *rest = on_device(layout(BATCH))
    real = np.array([bool(words) for _, words in BATCH])

    def loss(x):
        rngs = {"dropout": jax.random.key(3, impl="unsafe_rbg")}  # The quickest to compile.
        variables = {"params": x["params"]}
        logits = subject.model.apply(variables, x["features"], *rest, train=train, rngs=rngs).logits
        labels = jnp.arange(len(BATCH)) % ANSWERS
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels) @ real

    return jit(jax.value_and_grad(loss)), {"params": subject.params, "features": features}


def cancels_in_a_softmax(name):
    return name.endswith(("w_hx/bias", "w_hv/bias", "w_hq/bias"))


def named(tree):
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.asarray(leaf, np.float64)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


@pytest.mark.parametrize(
    ("name", "layout", "train", "platform"),
    [
        *((name, fast, True, "cpu") for name in MAIN),
        ("parallel", plain, False, "cpu"),
        ("alternating", fast, True, None),
    ],
)
def test_each_array_has_the_gradient_of_finite_differences(name, layout, train, platform):
    rng = np.random.default_rng(2)
    with jax.enable_x64(True), kernel_platform(platform):
        # A width of 36 needs a second, partly used word of mask bits.
        subject = Subject(precision="float64", width=36, **MAIN[name])
        function, point = loss_and_gradient(subject, layout, train)
        arrays, structure = named(point), jax.tree.structure(point)

        def at(changes):
            return function(structure.unflatten((arrays | changes).values()))

        for key, gradient in named(at({})[1]).items():
            direction = rng.normal(size=gradient.shape)
            up, down = (float(at({key: arrays[key] + s * direction})[0]) for s in (STEP, -STEP))
            slope = (up - down) / (2 * STEP)
            assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-6, abs=1e-7), key
            assert cancels_in_a_softmax(key) or abs(slope) > 1e-5, f"{key} has no effect"


@pytest.mark.parametrize("name", MAIN)
def test_the_gpu_forms_give_the_plain_loss_and_gradients_with_dropout(name):
    with jax.enable_x64(True):
        function, point = loss_and_gradient(Subject(precision="float64", **MAIN[name]), fast, True)
        point = jax.tree.map(np.float64, point)
        expected = function(point)
        with kernel_platform("gpu"):
            close(function(point), expected, tolerance=1e-11)


@pytest.mark.parametrize("platform", [None, "cpu", "gpu"])
def test_bfloat16_gradients_are_float32_and_differ_by_rounding(platform):
    with jax.enable_x64(True):
        function, point = loss_and_gradient(Subject(precision="float64"), fast, train=False)
        exact = named(function(jax.tree.map(np.float64, point))[1]["params"])
    with kernel_platform(platform):
        function, point = loss_and_gradient(Subject(precision="bfloat16"), fast, train=False)
        gradient = function(point)[1]["params"]
    assert {x.dtype for x in jax.tree.leaves(gradient)} == {np.dtype("float32")}
    errors = {key: np.linalg.norm(x - exact[key]) for key, x in named(gradient).items()}
    sizes = {key: np.linalg.norm(x) for key, x in exact.items()}
    assert np.hypot.reduce([*errors.values()]) < 0.04 * np.hypot.reduce([*sizes.values()])
    assert all(errors[key] < 0.2 * sizes[key] for key in exact if not cancels_in_a_softmax(key))
