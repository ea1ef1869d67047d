"""Every public module works alone, and holds no tuning unless our jobs switch that on."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from coatt_jax import models
from tests.models.harness import ANSWERS, FEATURES, QUESTIONS, VOCABULARY, fast, jit, on_device
from tests.transformations import check_transformations, random_weights

_, TOKENS, INDEX, PACKING = on_device(fast(QUESTIONS))
SIZES = {"vocabulary": VOCABULARY, "answers": ANSWERS, "width": 8}
CONTINUES = on_device(np.ones(FEATURES.shape[:2], bool))


def whole(x):
    return x, TOKENS, INDEX, PACKING


def pair(x):
    return models.Items.of(x), models.Items.of(x[:, :4], CONTINUES[:, :4])


MODULES = {
    "HieCoAtt": (models.HieCoAtt(**SIZES, hidden=8), whole),
    "ABCCNN": (models.ABCCNN(**SIZES, hidden=8, reduced_channels=4), whole),
    "LSTMBaseline": (models.LSTMBaseline(**SIZES, hidden=8), whole),
    "GroundedCoAtt": (models.GroundedCoAtt(**SIZES), whole),
    "Attend": (models.Attend(), lambda x: (models.Items.of(x), x[:, 0])),
    "AlternatingCoAttention": (models.AlternatingCoAttention(), pair),
    "ParallelCoAttention": (models.ParallelCoAttention(), pair),
    "AnswerLayers": (models.AnswerLayers(5, 8), lambda x: (list(x),)),
    "ConfigurableConvolution": (
        models.ConfigurableConvolution(3),
        lambda x: (x.reshape(3, 5, 5, -1), x[:, 0]),
    ),
    "WordLevel": (models.WordLevel(VOCABULARY, 8), lambda _: (TOKENS,)),
    "PhraseLevel": (models.PhraseLevel(), lambda x: (x, CONTINUES)),
    "QuestionLevel": (models.QuestionLevel(), lambda x: (x, CONTINUES)),
    "QuestionHierarchy": (
        models.QuestionHierarchy(VOCABULARY, 8),
        lambda _: (models.Questions(TOKENS),),
    ),
}


def test_every_public_module_is_listed():
    public = {name: getattr(models, name) for name in models.__all__}
    assert MODULES.keys() == {
        k for k, v in public.items() if isinstance(v, type) and issubclass(v, nn.Module)
    }


@pytest.mark.parametrize("name", MODULES)
def test_works_under_every_transformation(name):
    check_transformations(MODULES[name][0], FEATURES, MODULES[name][1])


def test_the_grounded_model_initialises_alone():
    output, variables = jit(MODULES["GroundedCoAtt"][0].init_with_output)(
        jax.random.key(0), *whole(FEATURES)
    )
    assert variables.keys() == {"params", "pretrained"} and np.isfinite(output.logits).all()


def test_a_hessian_is_symmetric():
    model = models.HieCoAtt(**SIZES, hidden=8, attention="parallel")
    variables = random_weights(model, *whole(jnp.asarray(FEATURES)))
    hessian = jit(
        jax.hessian(lambda x: model.apply(variables, x * FEATURES[:1], TOKENS[:1]).logits[0, 0])
    )
    found = np.squeeze(hessian(jnp.ones((1, 1, FEATURES.shape[2]))))
    np.testing.assert_allclose(found, found.T, atol=1e-6)
    assert np.abs(found).max() > 1e-5
