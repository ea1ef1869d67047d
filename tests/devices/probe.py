"""Saves the loss, gradients and predictions that this process's devices compute.

python -m tests.devices.probe OUTPUT.npz [COORDINATOR PROCESSES PROCESS_ID]
"""

import functools
import sys

import jax
import numpy as np
import pytest

from coatt_jax import models
from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import AXIS, data_mesh, on_each_device, replicate, to_host
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.errors import Stopped, Unavailable, UserError
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.pipeline.batches import Dealer
from coatt_jax.pipeline.feed import Feed
from coatt_jax.pipeline.sampling import TrainingPlan
from coatt_jax.training.step import gradients
from tests.corpora import RandomFeatures, random_corpus


def flat(totals, grads):
    return np.concatenate(
        [[totals.loss / totals.questions], *map(np.ravel, jax.tree.leaves(grads))]
    )


def agree():
    """What one host finds, or meets with, reaches all."""
    me = jax.process_index()
    assert hosts.from_each(lambda: "é" * 50 * me) == ["", "é" * 50]
    for error, seen_as in ((UserError, UserError), (Unavailable, Stopped)):

        def work(error=error):
            if me == 1:
                raise error("on host 1")

        with pytest.raises(seen_as, match="^on host 1$"):
            hosts.from_each(work)


def main(output, *cluster):
    if cluster:
        hosts.join(cluster[0], int(cluster[1]), int(cluster[2]))
        agree()
    corpus, config = random_corpus(questions=300)
    model = models.build(config.model.to_dict(), len(corpus.words), len(corpus.answers), "float32")
    rng, mesh = np.random.default_rng(0), data_mesh()
    shapes = jax.eval_shape(
        model.init, jax.random.key(0), np.zeros((1, 4, 6)), np.ones((1, 1), int)
    )
    weights = jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(x.dtype), shapes)
    variables = replicate(mesh, weights)
    plan = TrainingPlan(corpus.splits["train"], 300, 0, True)
    dealer = Dealer(plan, mesh.size, 1, balanced=mesh.size > 1)

    def step(variables, batch, store):
        return gradients(model, variables, batch, store, jax.random.key(0))

    found = {}
    for placement in ("stream", "device") if mesh.size > 1 else ("stream",):
        features = RandomFeatures(len(corpus.images))
        feed = Feed(features, mesh, placement)
        (batch,) = feed.batches(dealer, range(1))
        found[f"read_{placement}"] = sorted(features.rows_read)
        result = on_each_device(step, mesh)(variables, batch, feed.store)
        found[f"gradients_{placement}"] = flat(*to_host(result))
        evaluator = Evaluator(model, corpus, feed, 300, StopRequest())
        predictions = evaluator.predict(variables, corpus.splits["test"])
        found[f"answers_{placement}"], found[f"confidence_{placement}"] = predictions[:2]

    if mesh.size > 1 and not cluster:
        stacked = jax.tree.map(
            lambda x: np.reshape(np.asarray(x), (mesh.size, -1, *x.shape[1:])), (batch, feed.store)
        )
        result = jax.pmap(functools.partial(step, weights), AXIS)(*stacked)
        found["gradients_pmap"] = flat(*jax.tree.map(lambda x: np.asarray(x)[0], result))
    np.savez(output, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
