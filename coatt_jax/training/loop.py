"""Trains until validation accuracy stops improving, saving as it goes."""

import contextlib
import logging
import time
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import on_each_device, replicate, to_host, working_bytes
from coatt_jax.errors import Stopped
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.pipeline.batches import Batch, training_dealer
from coatt_jax.pipeline.resident import Resident
from coatt_jax.pipeline.sampling import TrainingPlan
from coatt_jax.training.dispatch import Profiler, StepDispatcher, make_divergence_error
from coatt_jax.training.schedule import Duration
from coatt_jax.training.start import restored_or_new
from coatt_jax.training.step import Learner
from coatt_jax.workdir.history import History
from coatt_jax.workdir.writer import Writer

_log = logging.getLogger(__name__)


class Trainer:
    """One run's training. `best` is the variables of its best epoch so far, on the host."""

    def __init__(
        self,
        learner: Learner,
        plan: TrainingPlan,
        duration: Duration,
        evaluator: Evaluator,
        writer: Writer,
        frozen: Any = None,
    ) -> None:
        self.learner, self.plan, self.duration = learner, plan, duration
        self.evaluator, self.writer = evaluator, writer
        self.feed, self.stop = evaluator.feed, evaluator.stop
        self._start(frozen)
        self._warned_of_input = False

    def _start(self, frozen: Any) -> None:
        shape = self.feed.features.shape[1:]
        arrays, history = restored_or_new(self.learner, shape, frozen, self.writer.checkpoints)
        self.state, self.best = replicate(self.feed.mesh, arrays["latest"]), arrays["best"]
        self.step = int(arrays["latest"].step)
        self.history: History = history or []
        self._saved = (self.step, len(self.history))
        if history is not None:
            _log.info("Resuming from step %d", self.step)
            self.writer.log(self.history, new_rows=0)

    def _last_step(self) -> int:
        return self.duration.last_epoch(self.history) * self.plan.steps_per_epoch

    def _is_finished(self) -> bool:
        return len(self.history) >= self.duration.last_epoch(self.history)

    def run(self, profiler: Profiler | None = None) -> None:
        mesh, steps = self.feed.mesh, self.plan.steps_per_epoch
        if self.duration.epochs < (needed := self.duration.annealed_epochs):
            _log.warning(
                "train.epochs ends this run before its rate has fallen, at epoch %d", needed
            )
        if not self._is_finished():
            program = on_each_device(self.learner.run_steps, mesh, donate=True)
            dealer = training_dealer(self.plan, mesh.size)
            splits = [self.plan.split, self.evaluator.corpus.splits["val"]]
            remaining = range(self.step, self.duration.epochs * steps)

            def measure_step_bytes(batches: Batch, store: Resident) -> float:
                return working_bytes(program, self.state, batches, store, np.zeros(2, np.int32))

            with (
                self.feed.holding(splits, dealer, measure_step_bytes),
                contextlib.closing(self.feed.load_chunks(dealer, remaining)) as chunks,
                StepDispatcher(program, self.feed.store, chunks, remaining, profiler) as dispatcher,
            ):
                self._train(dispatcher)
        elif profiler:
            _log.warning("This run has no steps left to profile. Use a new --workdir.")
        self._save(wait=True)

    def _train(self, dispatcher: StepDispatcher) -> None:
        # The bar ends where early stopping would, so it lengthens whenever the model improves.
        bar = tqdm(desc="Training", initial=self.step, unit="step", disable=not hosts.is_leader())
        with bar:
            try:
                while not self._is_finished():
                    bar.total = self._last_step()
                    self._validate(self._train_epoch(dispatcher, bar))
                    if self.writer.can_afford_a_save():
                        self._save()
            except Stopped:
                self._save(wait=True)
                raise Stopped(f"Stopped at step {self.step}. The same command resumes.") from None

    def _train_epoch(self, dispatcher: StepDispatcher, bar: tqdm) -> float:
        """Takes the rest of the current epoch's steps, and returns their questions a second."""
        start, dispatcher.input_wait_seconds, step_count = time.monotonic(), 0.0, 1
        stop_step = (len(self.history) + 1) * self.plan.steps_per_epoch
        questions = self.plan.questions * (stop_step - self.step) / self.plan.steps_per_epoch
        while self.step < stop_step:
            if self.writer.outage:
                self.stop.arrived = True
            self.stop.check(self.step, step_count)
            if self.writer.save_is_due():
                self._save()
            self.state, step_count = dispatcher.dispatch(self.state, stop_step)
            self.step += step_count
            bar.update(step_count)
        dispatcher.wait()
        seconds, starved = time.monotonic() - start, dispatcher.input_wait_seconds
        if starved > max(2.0, 0.2 * seconds) and not self._warned_of_input:
            self._warned_of_input = True
            _log.warning(
                "The devices waited for input for %.0f%% of that epoch. Put --config.cache_dir on "
                "a faster local disk, shrink the features with --config.features.grid=7, or add "
                "devices until the features fit in their memory.",
                100 * starved / seconds,
            )
        return questions / seconds

    def _validate(self, questions_per_second: float) -> None:
        totals, val = to_host(self.state.epoch), self.evaluator.corpus.splits["val"]
        row = {
            "step": self.step,
            "epoch": len(self.history) + 1,
            "questions": self.plan.questions,
            "loss": float(totals.loss / totals.questions),
            "train_accuracy": float(100 * totals.correct / totals.questions),
            "val_accuracy": self.evaluator.accuracy(self.state.variables, val),
            "questions_per_second": questions_per_second,
            "time": time.time(),
        }
        self.history = [*self.history, row]
        if self.duration.keeps_newest(self.history):
            self.best = to_host(self.state.variables)
        _log.info("Epoch %(epoch)d: loss %(loss).3f, validation accuracy %(val_accuracy).2f", row)
        self.writer.log(self.history)

    def _save(self, wait: bool = False) -> None:
        """The copy to the host is made here; the writing goes on in the background."""
        if hosts.is_leader() and self._saved != (self.step, len(self.history)):
            arrays = {"latest": to_host(self.state), "best": self.best}
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(arrays["latest"])):
                raise make_divergence_error(self.step)
            self.writer.save(self.step, arrays, self.history)
            self._saved = (self.step, len(self.history))
        if wait:
            hosts.from_leader(self.writer.finish)
