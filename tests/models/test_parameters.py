"""The number of parameters and their initial values, against the authors' Torch model."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from coatt_jax import models
from coatt_jax.config.defaults import defaults
from tests.models.harness import QUESTIONS, plain


def test_the_default_model_has_the_authors_parameter_count():
    settings = defaults().model.to_dict() | {"hidden": 1024}
    model = models.build(settings, vocabulary=12_606, answers=1000, precision="float32")
    inputs = np.zeros((1, 196, 512), np.float32), np.ones((1, 26), np.int32)
    shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)
    second_lstm_biases = 2 * 4 * 512
    assert sum(x.size for x in jax.tree.leaves(shapes)) == 19_300_337 - second_lstm_biases


@pytest.mark.parametrize("name", ["hiecoatt", "abc_cnn"])
def test_initial_values_are_torchs(name):
    settings = {"name": name, "attention": "parallel", "width": 128, "hidden": 96}
    model = models.build(settings, vocabulary=200, answers=80, precision="float32")
    key = jax.random.key(0, impl="unsafe_rbg")  # The quickest to compile.
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in plain(QUESTIONS)]
    params = flatten_dict(jax.device_get(model.lazy_init(key, *shapes)["params"]))
    for path, values in params.items():
        if path[-1] == "embedding":
            assert values.mean() == pytest.approx(0, abs=0.03)
            assert values.std() == pytest.approx(1, abs=0.03)
            assert values.max() > 3
            continue
        fan_in = len(params[*path[:-1], "kernel"] if path[-1] == "bias" else values)
        unit = values * np.sqrt(fan_in)
        assert 0 < np.abs(unit).max() <= 1 + 1e-6, path
        if unit.size >= 10:  # Each bound is about five standard errors.
            assert unit.mean() == pytest.approx(0, abs=3 / np.sqrt(unit.size)), path
            assert unit.var() == pytest.approx(1 / 3, abs=1.5 / np.sqrt(unit.size)), path
    assert len({values.tobytes() for values in params.values()}) == len(params)
