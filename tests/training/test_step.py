import functools

import jax
import numpy as np
import pytest

from coatt_jax import models
from coatt_jax.config import load_config, pick
from coatt_jax.devices.mesh import data_mesh, on_each_device
from coatt_jax.pipeline.batches import Dealer
from coatt_jax.pipeline.feed import Feed
from coatt_jax.pipeline.sampling import TrainingPlan
from coatt_jax.training.schedule import Descent, Duration
from coatt_jax.training.step import Learner, gradients
from tests.corpora import RandomFeatures, random_corpus


def make_optimizer(train):
    return pick(Descent, train).make(pick(Duration, train, steps_per_epoch=1))


def test_rmsprop_follows_its_formula():
    train = load_config("coco_qa", {"train.tenfold_steps": 4}).train
    optimizer, mean_square = make_optimizer(train), 0
    weights = np.ones(4, np.float32)
    state = optimizer.init(weights)
    for step, grad in enumerate([np.array([1, -2, 1e-7, 0]), np.array([0.5, 3, 1e-7, 1])]):
        update, state = optimizer.update(grad.astype(np.float32), state, weights)
        mean_square = 0.99 * mean_square + 0.01 * grad**2
        rate = 4e-4 * 0.1 ** (step / 4)
        np.testing.assert_allclose(update, -rate * grad / (np.sqrt(mean_square) + 1e-8), rtol=1e-5)


def setup(precision="float32", **overrides):
    corpus, config = random_corpus(questions=40, **overrides)
    model = models.build(config.model.to_dict(), len(corpus.words), len(corpus.answers), precision)
    plan = TrainingPlan(corpus.splits["train"], 40, 0, config.train.share_images)
    return (
        Learner(model, make_optimizer(config.train), 0, 1),
        plan,
        RandomFeatures(len(corpus.images)),
    )


def test_the_loss_is_the_mean_cross_entropy():
    learner, plan, features = setup(**{"model.name": "lstm_qi"})
    variables = jax.jit(learner.initial_state, static_argnums=0)(features.shape[1:]).variables
    (batch,) = Feed(features, data_mesh()).batches(Dealer(plan, 1, 1), range(1))
    step = functools.partial(gradients, learner.model, key=jax.random.key(0))
    totals, grads = on_each_device(step, data_mesh())(variables, batch, None)

    rows = plan.rows(0)
    inputs = features.read(plan.split.images[rows]), plan.tokens(0)
    p = np.asarray(jax.nn.softmax(jax.jit(learner.model.apply)(variables, *inputs).logits))
    truth = np.eye(p.shape[1])[plan.split.labels[rows, 0]]
    assert totals.loss / totals.questions == pytest.approx(-np.log(p[truth == 1]).mean(), rel=1e-5)
    np.testing.assert_allclose(grads["answer"]["bias"], (p - truth).mean(0), atol=1e-6)


@pytest.mark.parametrize("placement", ["stream", "device"])
def test_a_batch_in_pieces_has_the_gradient_of_the_whole(placement):
    learner, plan, features = setup()
    variables = jax.jit(learner.initial_state, static_argnums=0)(features.shape[1:]).variables
    step = functools.partial(gradients, learner.model, key=jax.random.key(0))
    feed, found = Feed(features, data_mesh(), placement), []
    for piece_size in (0, 15):
        (batch,) = feed.batches(Dealer(plan, 1, 1, piece_size), range(1))
        found.append(on_each_device(step, data_mesh())(variables, batch, feed.store))
    assert batch.tokens.shape[:2] == (3, 14)  # The last piece has padding.
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6), *found)


def test_each_piece_has_its_own_dropout():
    learner, plan, features = setup(**{"model.name": "lstm_qi", "model.dropout": 0.5})
    variables = jax.jit(learner.initial_state, static_argnums=0)(features.shape[1:]).variables
    step = on_each_device(
        functools.partial(gradients, learner.model, key=jax.random.key(0)), data_mesh()
    )
    (batch,) = Feed(features, data_mesh()).batches(Dealer(plan, 1, 1), range(1))
    twice = jax.tree.map(lambda x: np.stack([x, x]), batch)
    first, second = (
        step(variables, twice._replace(weights=twice.weights * only[:, None, None]), None)[0].loss
        for only in np.eye(2, dtype=np.float32)
    )
    assert first != second


def rows(*accuracies):
    return [{"epoch": i, "val_accuracy": a} for i, a in enumerate(accuracies, 1)]


def test_patience_is_five_epochs_but_outlasts_a_small_sets_plateau():
    train = load_config("coco_qa").train
    for steps, last in ((263, 7), (15, 22), (1, train.epochs)):
        duration = pick(Duration, train, steps_per_epoch=steps)
        assert duration.last_epoch(rows(1, 3, 2, 3)) == last
    assert duration.keeps_newest(rows(1, 3, 3)) and not duration.keeps_newest(rows(1, 3, 2))
