import dataclasses

import flax.linen as nn
import numpy as np
import pytest

from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.inference import label_errors
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.models import Output
from coatt_jax.pipeline.feed import Feed
from tests.corpora import RandomFeatures, random_corpus

SWAPPED = [40, 7, 21, 3]  # The surest first, except that the last has a rare label.


class Knowing(nn.Module):
    """The first token is the true answer, and the second is how sure that is."""

    def __call__(self, features, tokens, image_index, packing):
        assert "memory" not in self.variables
        return Output(nn.one_hot(tokens[:, 0] - 1, 7) * tokens[:, 1:2], {}, {})


@pytest.fixture(scope="module")
def find():
    corpus, _ = random_corpus()
    train, names = corpus.splits["train"], corpus.answers.answers
    truth, sureness = np.arange(len(train)) % 6, np.full(len(train), 5)
    labels = truth.copy()
    labels[[*SWAPPED, 0]] = (truth[[*SWAPPED, 0]] + 1) % 6
    labels[SWAPPED[-1]], sureness[SWAPPED] = 6, (9, 6, 3, 5)
    answers = [(names[label],) for label in labels]
    answers[0] += (names[0].upper(),)  # Not the one that is trained on, but accepted.
    train = dataclasses.replace(
        train,
        examples=[e._replace(id=i, answers=answers[i]) for i, e in enumerate(train.examples)],
        tokens=np.stack([truth + 1, sureness], 1).astype(np.int32),
        labels=np.stack([labels, truth], 1),
        weights=np.float32([[1, 0]] * len(train)),
    )
    feed = Feed(RandomFeatures(len(corpus.images)), data_mesh())
    evaluator = Evaluator(Knowing(), corpus, feed, 300, StopRequest())

    def find(**changes):
        twice = train.take(np.tile(np.arange(len(train)), 2))
        corpus.splits["train"] = dataclasses.replace(twice, wordings=2, **changes)
        predictions = label_errors.predict_training_rows(evaluator, {}, 1.0)
        return label_errors.find_label_errors(corpus, predictions), len(train)

    return find


def test_swapped_labels_are_listed_once_and_the_surest_first(find):
    found, rows = find()
    assert [each.example.id for each in found.rows] == SWAPPED
    assert (found.checked, found.total, found.held_out) == (rows, rows, False)
    assert found.rows[2][2:] == pytest.approx(np.array([np.e**3, 1]) / (np.e**3 + 6))


def test_rows_with_folds_are_reported_as_held_out(find):
    found, _ = find(folds=np.zeros(2 * find()[1], int))
    assert found.held_out and [each.example.id for each in found.rows] == SWAPPED


def test_a_large_split_is_sampled(find, monkeypatch):
    monkeypatch.setattr(label_errors, "MAX_CHECKED", 10)
    found, rows = find()
    assert (found.checked, found.total) == (10, rows)
