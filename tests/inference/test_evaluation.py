import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.inference.calibration import calibration_error, fit_temperature, probabilities
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.models import Output
from coatt_jax.pipeline.feed import Feed
from tests.corpora import RandomFeatures, random_corpus


class PrefersEarlyAnswers(nn.Module):
    def __call__(self, features, tokens, image_index, packing):
        return Output(jnp.tile(-jnp.arange(7.0), (len(tokens), 1)), {}, {})


def test_a_multiple_choice_answer_is_the_best_scored_choice():
    corpus, config = random_corpus()
    names, split = corpus.answers.answers, corpus.splits["val"]
    offers = [(), ("unseen", names[5], names[2].upper()), ("unseen", "unheard")] * 15
    examples = [e._replace(choices=c) for e, c in zip(split.examples, offers, strict=True)]
    feed = Feed(RandomFeatures(len(corpus.images)), data_mesh())
    evaluator = Evaluator(PrefersEarlyAnswers(), corpus, feed, 300, StopRequest())
    found = evaluator.predict({}, dataclasses.replace(split, examples=examples))
    assert found.answers == [names[0], names[2].upper(), "unseen"] * 15


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (5000, 10)).astype(np.float32)
    credit = ((honest + rng.gumbel(size=honest.shape)).argmax(1) == honest.argmax(1)).astype(float)
    temperature = fit_temperature(3 * honest, credit)
    assert temperature == pytest.approx(3, rel=0.1)
    before, after = (probabilities(3 * honest, t).max(1) for t in (1, temperature))
    assert calibration_error(before, credit) > 20 and calibration_error(after, credit) < 3
