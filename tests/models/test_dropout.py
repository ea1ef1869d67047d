"""Dropout's statistics, and its places in the models."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from coatt_jax.models.layers import Dropout, keep_bits
from tests.models.harness import MAIN, QUESTIONS, Subject, fast, jit, replace_everywhere

ROWS = 4000


class Twice(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x):
        drop = Dropout(self.rate)
        return jnp.stack([drop(x), drop(x)])


@functools.cache
def dropped_ones(rate, width):
    """From a seed to [2 calls, ROWS, width]."""
    ones = np.ones((ROWS, width), np.float32)
    run = jit(lambda seed, x: Twice(rate).apply({}, x, rngs={"dropout": jax.random.key(seed)}))
    return lambda seed: np.asarray(run(seed, ones))


@pytest.mark.parametrize(("rate", "width"), [(0.5, 45), (0.5, 64), (0.1, 5), (0.3, 33), (0.9, 70)])
def test_every_channel_is_kept_at_the_rate_and_rescaled(rate, width):
    x = dropped_ones(rate, width)(0).reshape(-1, width)
    np.testing.assert_allclose(np.unique(x), [0, 1 / (1 - rate)], rtol=1e-6)
    error = np.sqrt(rate * (1 - rate) / len(x))
    np.testing.assert_allclose((x != 0).mean(0), 1 - rate, atol=4.5 * error)
    np.testing.assert_allclose((x != 0).mean(), 1 - rate, atol=4.5 * error / np.sqrt(width))


@pytest.mark.parametrize(("rate", "width"), [(0.5, 45), (0.3, 33)])
def test_channels_rows_calls_and_keys_are_independent(rate, width):
    first, second = dropped_ones(rate, width)(0)
    other_key, next_row = dropped_ones(rate, width)(1)[0], np.roll(first, 1, axis=0)
    correlation = np.corrcoef(np.hstack([first, second, other_key, next_row]).T)
    np.testing.assert_allclose(correlation, np.eye(4 * width), atol=5.5 / np.sqrt(ROWS))


def test_a_key_repeats_its_masks():
    np.testing.assert_array_equal(dropped_ones(0.5, 45)(7), dropped_ones(0.5, 45)(7))


def test_a_rate_of_zero_changes_nothing_and_needs_no_key():
    np.testing.assert_array_equal(Dropout(0.0).apply({}, jnp.arange(5.0)), np.arange(5.0))


@pytest.mark.parametrize("name", MAIN)
def test_dropout_sits_where_the_equations_have_it(name, monkeypatch):
    """With one known mask over the channels, a missing, extra or moved dropout shows."""
    pattern, keys = np.random.default_rng(4).integers(0, 2**32, 8, np.uint32), []

    def known_bits(key, shape, rate):
        keys.append(jax.random.key_data(key))
        like = jax.eval_shape(lambda: keep_bits(key, shape, rate))
        return jnp.broadcast_to(pattern[: like.shape[-1]], like.shape)

    def train(params, *inputs):
        rngs = {"dropout": jax.random.key(0, impl="unsafe_rbg")}
        return subject.model.apply({"params": params}, *inputs, train=True, rngs=rngs), keys

    def drop(x):
        return x * np.unpackbits(pattern.view(np.uint8), bitorder="little")[: len(x)] / 0.5

    subject = Subject(width=36, **MAIN[name])
    replace_everywhere(monkeypatch, "keep_bits", known_bits)
    output, used = jax.device_get(jit(train)(subject.params, *fast(QUESTIONS)))
    subject.check(output, QUESTIONS, drop, tolerance=2e-4)
    assert len(np.unique(used, axis=0)) == len(used), "two masks share a key"
