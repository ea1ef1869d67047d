from types import SimpleNamespace

import jax
import numpy as np
import pytest

from coatt_jax.encoders.siglip_text import HeadWeights, PoolingHead
from coatt_jax.encoders.transformer import Sizes
from coatt_jax.models.grounded.pretrained import GlobalPooling, apply_pooling_mlp, join_heads
from coatt_jax.recipes.grounded import pooling
from coatt_jax.vectors import unit

RNG = np.random.default_rng(0)
PHOTOS = (RNG.normal(size=(1, 1, 8)) + 0.3 * RNG.normal(size=(40, 9, 8))).astype("f4")
FEATURES = SimpleNamespace(read=PHOTOS.__getitem__)
HEAD = PoolingHead(Sizes(8, 1, 2, 8, 1e-6, True))
SHAPES = jax.eval_shape(HEAD.init, jax.random.key(0), PHOTOS)["params"]
PARAMS = jax.tree.map(lambda x: RNG.normal(0, 0.5, x.shape).astype("f4"), SHAPES)
WORDS = RNG.normal(0, 2, (30, 8)).astype("f4")


@pytest.fixture
def folded():
    weights = HeadWeights(HEAD, PARAMS, 0, 0)
    with jax.default_matmul_precision("highest"):
        yield pooling.fold_attention(weights) | pooling.fold_feed_forward(weights)


def fit_slope(photo_count, head, queries):
    rows = np.arange(photo_count)
    return pooling.compute_photo_statistics(FEATURES, rows, head, 0, queries)["slope"]


def test_a_descriptor_is_the_heads_output_and_then_the_layer_means(folded):
    descriptors = pooling.compute_descriptors(FEATURES, np.arange(20), folded, layer_count=2)
    expected = np.asarray(HEAD.apply({"params": PARAMS}, PHOTOS[:20, :-2]))
    np.testing.assert_allclose(descriptors[:, 0], unit(expected), atol=1e-5)
    np.testing.assert_array_equal(descriptors[:, 1:], PHOTOS[:20, -2:])


def test_the_slope_follows_the_head_on_other_photos_and_words(folded):
    def compute_error(slope):
        head, x = SimpleNamespace(**folded, slope=slope), jax.device_put(PHOTOS[20:])
        pooled = GlobalPooling.compute(x, head)
        joined = join_heads(x, pooled.compute_attention(WORDS[20:] @ x.mT), head)
        difference = pooled.approximate_pooled(joined, head) - apply_pooling_mlp(joined, head)
        return float((difference**2).mean())

    assert compute_error(fit_slope(20, folded, WORDS[:20])) < 0.3 * compute_error(folded["out"])


def test_where_attention_moves_nothing_the_slope_is_flat(folded):
    np.testing.assert_allclose(fit_slope(3, folded, 0 * WORDS), folded["out"], atol=1e-3)
