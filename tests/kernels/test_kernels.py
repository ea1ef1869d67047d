"""Each tuned form equals its plain form, and so does its gradient."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from coatt_jax.devices.tuning import kernel_platform
from coatt_jax.kernels import convolution, gathers, lstm, products, recurrence, scoring, winograd
from coatt_jax.kernels.lstm_wavefront import MAX_UNROLLED_STEPS
from coatt_jax.pipeline.packing import first_slots, packing_maps

BITS = np.random.default_rng(0).integers(2**32, size=(3, 6, 2), dtype=np.uint32)
LENGTHS = np.array([4, 1, 2, 0])
PACKING = packing_maps(LENGTHS, *first_slots(LENGTHS, 4), 4)
CONTINUES = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], bool)[..., None]
TOKENS = np.array([[5, 2, 5, 9], [0, 5, 2, 0]])  # Repeats, and 9 is past the table's end.
PLATFORMS = ("cpu", "gpu")


def run_lstm(x, *weights):
    """With as many layers as `weights` has triples, and a fixed dropout mask between them."""
    layers = [lstm.LSTMWeights(*weights[i : i + 3]) for i in range(0, len(weights), 3)]
    rng = np.random.default_rng(0)
    continues = (rng.random(x.shape[:2]) < 0.8) & (np.arange(x.shape[1]) > 0)
    masks = rng.integers(2**32, size=(len(layers) - 1, *x.shape[:2], 1), dtype=np.uint32)
    return lstm.run_lstm(x, jnp.asarray(continues), layers, list(masks), 0.3)


LAYER = [(3, 12), (12,), (3, 12)]
RECUR = functools.partial(recurrence.recur, lstm.apply_lstm_cell)
# A kernel, the shapes of its inputs that have gradients, and its other inputs.
CASES = {
    "score": (scoring.tanh_score, [(3, 6, 36), (3, 1, 36), (36,)], [BITS]),
    "score without dropout": (scoring.tanh_score, [(3, 6, 8), (3, 6, 8), (8,)], [None]),
    "affine": (products.affine, [(3, 6, 4), (4, 5), (5,)], []),
    "sum": (scoring.weighted_sum, [(3, 6), (3, 6, 5)], []),
    "share": (gathers.share, [(4, 3, 5)], [np.array([2, 0, 2, 2, 3])]),
    "unpack": (gathers.unpack, [(2, 4, 5)], PACKING),
    "look_up in a small table": (gathers.look_up, [(7, 5)], [TOKENS]),
    "look_up in a large table": (gathers.look_up, [(9, 5)], [TOKENS]),
    "project_heads": (products.project_heads, [(3, 2, 4, 5), (4, 5, 6)], []),
    "add_bias": (convolution.add_bias, [(2, 3, 3, 4), (4,)], []),
    "recur": (RECUR, [(4, 2, 12), (3, 12)], [CONTINUES]),
    "lstm of one layer": (run_lstm, [(2, 5, 3), *LAYER], []),
    "lstm of three layers": (run_lstm, [(2, 5, 3), *LAYER * 3], []),
    "lstm of one word": (run_lstm, [(2, 1, 3), *LAYER * 2], []),
    "lstm as a loop": (run_lstm, [(2, MAX_UNROLLED_STEPS, 3), *LAYER * 2], []),
}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def both(function, *inputs, platform="cpu"):
    compiled = jax.jit(function)
    plain = compiled(*inputs)
    with kernel_platform(platform):
        return plain, compiled(*inputs)


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_in_float64(name, platform):
    kernel, shapes, rest = CASES[name]

    def value_and_gradients(*inputs):
        value, pull_back = jax.vjp(lambda *x: kernel(*x, *jax.device_put(rest)), *inputs)
        return value, pull_back(jnp.asarray(noise(*value.shape)))

    inputs = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    with jax.enable_x64(True):
        found = both(value_and_gradients, *inputs, platform=platform)
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-13), *found)


def test_a_jitted_function_follows_the_switch():
    compiled, inputs = jax.jit(scoring.weighted_sum), (jnp.ones((3, 6)), jnp.ones((3, 6, 5)))
    for platform in (None, "cpu", "tpu"):
        with kernel_platform(platform):
            program = compiled.lower(*inputs).as_text()
        assert ("optimization_barrier" in program) == (platform == "cpu")


def test_one_vector_times_a_matrix():
    plain, fast = both(products.product, jnp.bfloat16(noise(1, 16)), np.float32(noise(16, 5)))
    np.testing.assert_allclose(np.float32(fast), np.float32(plain), rtol=2**-7)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_shared_images_gradient_adds_up_in_float32(platform):
    """In bfloat16, 256 + 1 is 256."""
    index = np.array([2] * 300 + [0] * 3)
    gradient = jax.grad(lambda table: gathers.share(table, index).astype(jnp.float32).sum())
    for found in both(gradient, jnp.ones((4, 2, 4), "bfloat16"), platform=platform):
        np.testing.assert_array_equal(np.float32(found[:, 1, 3]), [3, 0, 300, 0])


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2), (7, 2)])
def test_every_form_of_convolution_agrees(size, stride):
    x, kernel = np.float32(noise(2, 7, 10, 4)), np.float32(noise(size, size, 4, 5))
    plain, fast = both(lambda *inputs: convolution.convolve(*inputs, stride), x, kernel)
    np.testing.assert_allclose(fast, plain, atol=1e-4)
    if (size, stride) == (3, 1):
        np.testing.assert_allclose(
            winograd.convolve(x, winograd.transform_kernel(kernel)), plain, atol=1e-4
        )


@pytest.mark.parametrize("size", [2, 3])
def test_pooling_on_bits_equals_that_on_floats(size):
    x = jnp.bfloat16(noise(1, 8, 8, 16).clip(0))
    np.testing.assert_array_equal(
        *map(np.float32, both(lambda x: convolution.max_pool(x, size), x))
    )
