import contextlib
import functools
from unittest import mock

import jax
import numpy as np
import pytest

from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import data_mesh, on_each_device, replicate, to_host
from coatt_jax.devices.stopping import STEPS_BETWEEN_POLLS, StopRequest
from coatt_jax.devices.tuning import compiled_for_one_use
from coatt_jax.errors import UserError
from coatt_jax.pipeline.batches import training_dealer
from coatt_jax.pipeline.feed import Chunk, Feed
from coatt_jax.training import dispatch
from coatt_jax.training.dispatch import StepDispatcher
from tests.training.test_step import setup

STEP_COUNT = 70  # More than one chunk holds.


@pytest.fixture(scope="module")
def train():
    """From a placement and the steps to stop at, to the final state and each dispatch's size."""
    learner, plan, features = setup(**{"model.name": "lstm_qi", "model.dropout": 0.5})
    mesh = data_mesh()
    program = on_each_device(learner.run_steps, mesh, donate=True)
    initialize = functools.partial(learner.initial_state, features.shape[1:])
    initial = to_host(compiled_for_one_use(initialize)())

    @functools.cache
    @mock.patch.object(dispatch, "DISPATCH_SECONDS", 1000)
    def run(placement, *stops):
        feed, state, sizes = Feed(features, mesh, placement), initial, []
        for stop in (*stops, STEP_COUNT):
            steps, state = range(sum(sizes), STEP_COUNT), replicate(mesh, state)
            with (
                contextlib.closing(feed.load_chunks(training_dealer(plan, mesh.size), steps)) as c,
                StepDispatcher(program, feed.store, c, steps) as dispatcher,
            ):
                while sum(sizes) < stop:
                    state, size = dispatcher.dispatch(state, stop)
                    sizes.append(size)
            state = to_host(state)
        return state, sizes

    return run


def test_resident_steps_share_a_dispatch_and_equal_streamed_ones(train):
    (resident, sizes), (streamed, single_sizes) = train("device"), train("stream")
    assert sizes == [1, 1, 1, 61, 6] and set(single_sizes) == {1}
    assert resident.step == STEP_COUNT
    jax.tree.map(np.testing.assert_array_equal, resident, streamed)


def test_resuming_inside_a_chunk_gives_the_same_bits(train):
    jax.tree.map(np.testing.assert_array_equal, train("device", 2, 29)[0], train("device")[0])


class FakeProgram:
    """Its steps take `step_seconds` on a fake clock, and record which were profiled."""

    def __init__(self, monkeypatch, step_seconds=0.001, diverging_step=None):
        self.now, self.step_seconds, self.diverging_step = 0.0, step_seconds, diverging_step
        self.is_profiling, self.profiled_steps = False, []
        monkeypatch.setattr(dispatch, "time", self)

    def monotonic(self):
        return self.now

    def __call__(self, state, first_step, _, bounds):
        steps, losses = range(first_step + bounds[0], first_step + bounds[1]), np.zeros(64)
        self.now += self.step_seconds * len(steps) + 30 * (state == 0)  # The first compiles.
        self.profiled_steps += steps if self.is_profiling else []
        if self.diverging_step in steps:
            losses[self.diverging_step - first_step :] = np.nan
        return state + len(steps), jax.device_put(losses)

    @contextlib.contextmanager
    def profile(self):
        self.is_profiling = True
        yield
        self.is_profiling = False

    def run(self, step_count, profiler=None):
        chunks = (Chunk(range(first, first + 64), first) for first in range(0, step_count, 64))
        state, sizes = 0, []
        with StepDispatcher(self, None, chunks, range(step_count), profiler) as dispatcher:
            while state < step_count:
                state, size = dispatcher.dispatch(state, step_count)
                sizes.append(size)
            dispatcher.wait()
        return sizes


@pytest.mark.parametrize(("step_seconds", "largest"), [(0.001, 64), (0.06, 4), (3.0, 1)])
def test_a_dispatch_is_short_enough_to_stop_promptly(monkeypatch, step_seconds, largest):
    assert max(FakeProgram(monkeypatch, step_seconds).run(128)) == largest


def test_the_first_non_finite_loss_is_named_by_its_step(monkeypatch):
    with pytest.raises(UserError, match="not finite at step 71\\."):
        FakeProgram(monkeypatch, diverging_step=70).run(200)


@pytest.mark.parametrize(
    ("step_count", "expected"), [(100, range(3, 11)), (5, range(3, 5)), (2, range(1, 2))]
)
def test_a_few_steps_after_the_warm_up_are_profiled(monkeypatch, step_count, expected):
    program = FakeProgram(monkeypatch)
    program.run(step_count, program.profile)
    assert program.profiled_steps == list(expected) and not program.is_profiling


@pytest.mark.parametrize("size", [1, 5, 16, 61])
def test_hosts_poll_after_each_dispatch_that_passes_a_polling_step(monkeypatch, size):
    polls = []
    monkeypatch.setattr(hosts, "on_any", lambda _, ask: polls.append(ask))
    steps = range(3, 200, size)
    for step in steps:
        StopRequest().check(step, size)
    interval = STEPS_BETWEEN_POLLS
    assert polls == [step // interval > (step - size) // interval for step in steps]
