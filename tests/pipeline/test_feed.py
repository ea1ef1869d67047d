import contextlib
import functools

import jax
import numpy as np
import pytest

from coatt_jax.devices.mesh import data_mesh, on_each_device, working_bytes
from coatt_jax.pipeline import feed, resident
from coatt_jax.pipeline.batches import GROWTH, Dealer
from coatt_jax.pipeline.sampling import EvaluationPlan
from tests.corpora import RandomFeatures, random_corpus

CORPUS = random_corpus()[0]
SPLITS = [CORPUS.splits["train"], CORPUS.splits["val"]]
TRAIN, WITH_VAL = (int(split.images.max()) + 1 for split in SPLITS)
ROW_BYTES, STEP_BYTES = 48, 1000


def dealer(split):
    return Dealer(EvaluationPlan(split, 1000), jax.device_count(), 1)


@contextlib.contextmanager
def training(monkeypatch, rows_free, step_bytes=STEP_BYTES):
    """A feed on devices with room for a step of `STEP_BYTES` and about `rows_free` images."""
    mesh, mine = data_mesh(), dealer(SPLITS[0])
    queued = 2 * feed.AHEAD * mine.questions * ROW_BYTES
    free = queued + GROWTH * STEP_BYTES + (rows_free + 0.5) * ROW_BYTES / mesh.size
    monkeypatch.setattr(feed, "UPLOAD_BYTES", 0)
    monkeypatch.setattr(feed, "free_bytes", lambda _: free / feed.USABLE_SHARE)
    found = feed.Feed(RandomFeatures(len(CORPUS.images)), mesh)
    with found.holding(SPLITS, mine, lambda batch, store: step_bytes):
        yield found
    assert found.store is None


@pytest.mark.parametrize(
    ("rows_free", "step_bytes", "held"),
    [
        (10**6, STEP_BYTES, WITH_VAL),
        (WITH_VAL - 1, STEP_BYTES, TRAIN),
        (TRAIN, STEP_BYTES, TRAIN),
        (TRAIN - 1, STEP_BYTES, 0),
        (TRAIN, 2 * STEP_BYTES, 0),
    ],
)
def test_splits_are_resident_as_far_as_they_fit(monkeypatch, rows_free, step_bytes, held):
    with training(monkeypatch, rows_free, step_bytes) as found:
        assert found.features.rows_read == set(range(held))


def test_a_split_that_is_not_resident_streams_beside_one_that_is(monkeypatch):
    monkeypatch.setattr(resident, "UPLOAD_BYTES", 13 * ROW_BYTES)  # In several pieces.

    def gathered(_, batch, store):
        features, _, index, _ = feed.model_inputs(batch, store)
        return jax.lax.all_gather(features[index], "data", tiled=True)

    with training(monkeypatch, TRAIN) as found:
        step = on_each_device(gathered, found.mesh)
        for split, streamed in zip(SPLITS, (False, True), strict=True):
            (batch,) = found.batches(mine := dealer(split), range(1))
            assert (batch.images.ndim == 3) == streamed
            expected = found.features.values[split.images[mine.plan.rows(0)]]
            np.testing.assert_array_equal(step((), batch, found.store)[: len(split)], expected)


def test_a_cpu_streams():
    found = feed.Feed(RandomFeatures(len(CORPUS.images)), data_mesh(jax.devices("cpu")))
    with found.holding(SPLITS, dealer(SPLITS[0]), None):
        assert found.store is None


def test_a_steps_need_is_measured_with_a_store_that_does_not_exist():
    def step(side, _, rows, store):
        wide = jax.numpy.tile(store.take(rows).ravel()[:8].astype("f4"), side // 8)
        return jax.numpy.sort(wide[:, None] * wide[None]).max()

    mesh, rows = data_mesh(), np.zeros(jax.device_count(), np.int32)
    store = resident.Resident.outline(RandomFeatures(1), 10**6, mesh)
    need = working_bytes(on_each_device(functools.partial(step, 512), mesh), (), rows, store)
    assert 4 * 512**2 <= need < ROW_BYTES * 10**6 / mesh.size
