"""Sends training steps to the devices, many in each dispatch, and checks their losses."""

import collections
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from coatt_jax.devices import hosts
from coatt_jax.errors import UserError
from coatt_jax.pipeline.feed import Chunk
from coatt_jax.training.step import TrainState

# A stop request waits for the dispatch in flight, so one holds at most this much work, or one step.
DISPATCH_SECONDS = 0.25
# The first steps are dispatched singly and timed. One of them includes the compilation.
WARM_UP_STEPS = 3
PROFILED_STEPS = 8
# On an accelerator, the host queues this many steps, or one dispatch, beyond the current one.
QUEUED_STEPS = 8

Profiler = Callable[[], contextlib.AbstractContextManager[None]]


class StepDispatcher(contextlib.ExitStack):
    """Runs `steps` in order. `program` is the compiled `Learner.run_steps`.

    All hosts cut `steps` into the same dispatches. The context of `profiler` is held for
    `PROFILED_STEPS` steps after the warm-up.
    """

    def __init__(
        self,
        program: Callable[..., tuple[TrainState, jax.Array]],
        store: Any,
        chunks: Iterator[Chunk],
        steps: range,
        profiler: Profiler | None = None,
    ) -> None:
        super().__init__()
        self._program, self._store, self._chunks, self._profiler = program, store, chunks, profiler
        self._chunk: Chunk | None = None
        self._step, self._max_step_count = steps.start, 1
        self._warm_up_seconds: list[float] = []
        first_profiled = min(steps.start + WARM_UP_STEPS, steps.stop - 1)
        self._profiled = range(first_profiled, first_profiled + PROFILED_STEPS * bool(profiler))
        self._queued_steps = 1 if jax.default_backend() == "cpu" else QUEUED_STEPS
        # The first step of each dispatch's chunk, and its losses.
        self._pending: collections.deque[tuple[int, Any]] = collections.deque()
        self.input_wait_seconds = 0.0  # While the devices were idle.

    def dispatch(self, state: TrainState, stop_step: int) -> tuple[TrainState, int]:
        """Starts one or more steps below `stop_step`. Returns their result and their count."""
        chunk = self._get_chunk()
        stop_step = min(stop_step, chunk.steps.stop, self._step + self._max_step_count)
        if self._profiler and self._step in self._profiled:
            stop_step = min(stop_step, self._profiled.stop)
            if self._step == self._profiled.start:
                self.enter_context(self._profiler())
                self.callback(self.wait)
        started, step_count = time.monotonic(), stop_step - self._step
        bounds = np.array([self._step, stop_step], np.int32) - chunk.steps.start
        state, losses = self._program(state, chunk.batches, self._store, bounds)
        self._pending.append((chunk.steps.start, losses))
        self._step = stop_step
        if len(self._warm_up_seconds) < WARM_UP_STEPS:
            self.wait()
            self._record_warm_up(time.monotonic() - started)
        if self._step == self._profiled.stop:
            self.close()
        self.wait(max(1, self._queued_steps // step_count))
        return state, step_count

    def wait(self, pending_count: int = 0) -> None:
        """Blocks until at most `pending_count` dispatches remain. Raises for a non-finite loss."""
        while len(self._pending) > pending_count:
            first_step, losses = self._pending.popleft()
            if not (finite := np.isfinite(np.asarray(losses))).all():
                raise make_divergence_error(first_step + int(finite.argmin()) + 1)

    def _get_chunk(self) -> Chunk:
        if self._chunk is None or self._step not in self._chunk.steps:
            requested = time.monotonic()
            self._chunk = next(self._chunks)
            if self._pending and self._pending[-1][1].is_ready():
                self.input_wait_seconds += time.monotonic() - requested
        return self._chunk

    def _record_warm_up(self, seconds: float) -> None:
        self._warm_up_seconds.append(seconds)
        if len(self._warm_up_seconds) == WARM_UP_STEPS:
            step_seconds = hosts.from_leader(lambda: min(self._warm_up_seconds))
            self._max_step_count = max(1, math.floor(DISPATCH_SECONDS / step_seconds))


def make_divergence_error(step: int) -> UserError:
    return UserError(
        f"The loss is not finite at step {step}. The last good checkpoint, if any, is intact. "
        "Lower --config.train.learning_rate and train in a new --workdir."
    )
