"""Faults that other implementations have shipped, planted in turn: each must fail the checks."""

import copy

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from coatt_jax import models
from coatt_jax.models.attention import pool
from coatt_jax.models.layers import Linear
from tests.models.harness import MAIN, WIDTH, Subject, main, plain, replace_everywhere

LEVELS = ("word", "phrase", "question")


def assert_caught(subject):
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        subject.check_layout(plain)


def with_weights(name, changes):
    """The model runs with changed weights, while its equations keep the true ones."""
    subject = copy.copy(main(name))
    subject.params = subject.params | changes
    return subject


@pytest.mark.parametrize("level", LEVELS)
def test_w_b_unused(level):
    identity = {"kernel": np.eye(WIDTH, dtype=np.float32), "bias": np.zeros(WIDTH, np.float32)}
    changed = main("parallel").params[level] | {"w_b": identity}
    assert_caught(with_weights("parallel", {level: changed}))


@pytest.mark.parametrize("name", ["alternating", "parallel"])
def test_weights_shared_between_levels(name):
    assert_caught(with_weights(name, dict.fromkeys(LEVELS, main(name).params["word"])))


def no_tanh_on_c(q_w_b, v, mask):
    return jnp.einsum("btd,bnd->btn", q_w_b, v) * mask[..., None]


def padding_leaks_through_c(q_w_b, v, mask):
    return jnp.tanh(jnp.einsum("btd,bnd->btn", q_w_b, v))


def no_mask(x, scores=None):
    return pool(x._replace(mask=None), scores)


def softmax_over_an_axis_of_size_one(x, scores):
    weights = nn.softmax(scores[..., None], axis=-1)
    weights = weights if x.mask is None else weights * x.mask[..., None]
    return pool(x, scores)._replace(vector=(weights * x.values).sum(1))


class Phrases(nn.Module):
    """A correct phrase level for unpacked questions, for faults to be planted in."""

    def start(self, s):
        return 0

    def maximum(self, grams):
        return jnp.stack(grams).max(0)

    @nn.compact
    def __call__(self, words, continues):
        length, grams = words.shape[1], []
        words = jnp.pad(words * continues.at[:, 0].set(True)[..., None], ((0, 0), (2, 2), (0, 0)))
        for s in (1, 2, 3):
            window = [words[:, 2 + self.start(s) + i :][:, :length] for i in range(s)]
            grams.append(jnp.tanh(Linear(WIDTH, name=f"w_c{s}")(jnp.concatenate(window, -1))))
        return self.maximum(grams)


class ShiftedWindows(Phrases):
    def start(self, s):
        return -(s // 2)


class MaximumOverChannels(Phrases):
    def maximum(self, grams):
        return jnp.concatenate(grams, -1).reshape(*grams[0].shape, 3).max(-1)


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ("affinity", no_tanh_on_c),
        ("affinity", padding_leaks_through_c),
        ("pool", no_mask),
        ("pool", softmax_over_an_axis_of_size_one),
        ("PhraseLevel", ShiftedWindows),
        ("PhraseLevel", MaximumOverChannels),
    ],
)
def test_faulty_part(part, fault, monkeypatch):
    replace_everywhere(monkeypatch, part, fault)
    assert_caught(Subject(**MAIN["parallel"]))


def test_a_crash_at_batch_size_one(monkeypatch):
    """This also shows that `Phrases`, with no fault planted, passes."""
    replace_everywhere(monkeypatch, "PhraseLevel", Phrases)

    class Squeezed(models.AnswerLayers):
        def __call__(self, x):
            return super().__call__([level.squeeze() for level in x])

    replace_everywhere(monkeypatch, "AnswerLayers", Squeezed)
    subject = Subject(**MAIN["parallel"])
    subject.check_layout(plain)
    # The shape annotations refuse it first; without them, the logits have the wrong shape.
    with pytest.raises((TypeError, AssertionError)):
        subject.check_alone()
