"""Sketched text vectors against those of the whole tower."""

import numpy as np
import pytest

from coatt_jax.encoders.dense import FEW_ROWS, linear
from coatt_jax.encoders.interpolation import Interpolation, by_use
from coatt_jax.encoders.siglip_text import embed_texts
from coatt_jax.encoders.sketch import sketch_texts
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.vectors import unit
from tests import tiny_towers


@pytest.mark.parametrize("rows", [1, FEW_ROWS + 1])
def test_both_forms_of_the_linear_layer_agree(rows):
    rng = np.random.default_rng(0)
    x, weight = (rng.standard_normal((n, 5), np.float32) for n in (rows, 3))
    for form in (linear.plain, linear.forms["cpu"]):
        np.testing.assert_allclose(form(x, weight), x @ weight.T, atol=1e-5)


def test_positions_that_follow_two_sources_are_interpolated_from_two():
    rng = np.random.default_rng(0)
    mean = rng.standard_normal((6, 50), np.float32)
    moves = np.float32(rng.normal(size=(6, 2)) @ rng.normal(size=(5, 2, 50)))
    covariance = (moves[1:] @ moves[1:].swapaxes(1, 2)).mean(0)
    order, left = by_use(covariance, np.ones(6))
    assert sorted(order) == list(range(6)) and left[1] < 1e-4 * left[0]
    unseen = mean + moves[:1]
    found = Interpolation.fit(mean, covariance, order[:2]).apply(lambda x: x, unseen)
    np.testing.assert_allclose(found, unseen, atol=0.02)


def test_a_position_that_varies_much_but_matters_little_comes_last():
    order, left = by_use(np.diag([100.0, 1, 2]), np.array([0.001, 1, 1]))
    assert order.tolist() == [2, 1, 0]
    np.testing.assert_allclose(left, [1.1, 0.1, 0], atol=1e-3)


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-4), ("bfloat16", 0.05)])
def test_one_block_loses_nothing_to_a_sketch(precision, error, tmp_path):
    """Only a text's own keys and values vary in it, and only its last position is read."""
    tower = Checkpoint.find(tiny_towers.siglip(tmp_path / "siglip", text_length=64))
    texts = ["ox", "", "a", "longer than any sketch", "up", "b"]
    whole, sketched = (
        embed(tower.name, tower.revision, texts, precision) for embed in (embed_texts, sketch_texts)
    )
    np.testing.assert_allclose(sketched, whole, atol=error)


@pytest.mark.slow
def test_siglip_2_keeps_its_meanings_whatever_else_is_asked():
    tower = Checkpoint.find("google/siglip2-base-patch16-224")
    words = ["cat", "purple", "three", "liver", "umbrella", "under", "cabinet", "pizza"]
    texts = [*words, *(f"a photo of a {word}" for word in words)]

    def vectors(embed, texts):
        return embed(tower.name, tower.revision, texts, "float32")

    whole, sketched = unit(vectors(embed_texts, texts)), vectors(sketch_texts, texts)
    cosines = (unit(whole - whole.mean(0)) * unit(unit(sketched) - whole.mean(0))).sum(1)
    assert 0.98 < cosines.mean() < 0.9999 and cosines.min() > 0.9
    np.testing.assert_allclose(vectors(sketch_texts, texts[9:5:-1]), sketched[9:5:-1], atol=1e-5)
