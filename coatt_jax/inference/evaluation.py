"""Predictions for whole splits, from stored features."""

import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from coatt_jax import metrics
from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import AXIS, get_platform, on_each_device
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.inference.calibration import fit_temperature, probabilities
from coatt_jax.models.abstention import UNCHECKED
from coatt_jax.models.grounded import kernel_ridge
from coatt_jax.pipeline.batches import Batch, Dealer, Shape, get_row_multiple
from coatt_jax.pipeline.corpus import Corpus, Split
from coatt_jax.pipeline.feed import Feed, model_inputs
from coatt_jax.pipeline.resident import Resident
from coatt_jax.pipeline.sampling import EvaluationPlan

BATCHES_IN_FLIGHT = 2


def eval_step(model: nn.Module, variables: Any, batch: Batch, store: Resident | None) -> jax.Array:
    """One device's part of a batch in; the logits of all parts out."""
    output: Any = model.apply(variables, *model_inputs(batch, store))
    return jax.lax.all_gather(output.logits, AXIS, tiled=True)


def _stacked_step(model: nn.Module, variables: Any, batch: Batch, store: Resident | None) -> Any:
    """[questions, answers, 1 + candidates]: the logits, then the stacked candidates' scores."""
    output: Any = model.apply(variables, *model_inputs(batch, store))
    scores = jnp.concatenate([output.logits[..., None], output.candidate_scores], axis=-1)
    return jax.lax.all_gather(scores, AXIS, tiled=True)


def _photo_step(model: nn.Module, _: Any, batch: Batch, store: Resident | None) -> jax.Array:
    layer_count = getattr(model, "layer_count", 0)
    regions = kernel_ridge.split_features(model_inputs(batch, store)[0], layer_count)[0]
    means = regions.mean(1, dtype=np.float32)
    return jax.lax.all_gather(means[batch.image_index], AXIS, tiled=True)


class Predictions(NamedTuple):
    answers: list[str]
    confidence: np.ndarray
    doubts: list[list[str]]
    candidate_scores: Any = None  # [questions, candidates], for each question's answer.


class Evaluator:
    """Scores every question of a split exactly once. All hosts take part and get the result."""

    def __init__(
        self, model: nn.Module, corpus: Corpus, feed: Feed, batch_size: int, stop: StopRequest
    ) -> None:
        self.model, self.corpus, self.feed = model, corpus, feed
        self.batch_size, self.stop = batch_size, stop
        self._step = on_each_device(functools.partial(eval_step, model), feed.mesh)
        self._stacked_step = on_each_device(functools.partial(_stacked_step, model), feed.mesh)
        self._photo_step = on_each_device(functools.partial(_photo_step, model), feed.mesh)
        # A model with a text encoder is slow to compile, and padding costs it little.
        splits = [each.as_written() for each in corpus.splits.values() if each.states]
        self._least = Shape.for_all(splits, batch_size, feed.mesh.size) if splits else Shape()

    def logits(self, variables: Any, split: Split) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows of the split with their logits, a batch at a time."""
        return self._batches(self._step, variables, split)

    def photos(self, split: Split) -> np.ndarray:
        """For each row, the mean of its photo's regions."""
        _, first, place = np.unique(split.images, return_index=True, return_inverse=True)
        once = dataclasses.replace(split.take(first), states=None)
        batches = self._batches(self._photo_step, (), once)
        rows, means = map(np.concatenate, zip(*batches, strict=True))
        return means[rows.argsort()][place]

    def _batches(
        self, compute: Any, variables: Any, split: Split
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        unlabelled = dataclasses.replace(
            split, labels=split.labels[:, :1], weights=split.weights[:, :1]
        )
        plan = EvaluationPlan(unlabelled, self.batch_size)
        steps = range(plan.steps_per_epoch)
        mesh = self.feed.mesh
        multiple = get_row_multiple(get_platform(mesh))
        dealer = Dealer(plan, mesh.size, len(steps), least=self._least, row_multiple=multiple)
        batches = self.feed.batches(dealer, steps)
        quiet = not hosts.is_leader()
        bar = tqdm(batches, "Evaluating", len(steps), leave=False, delay=2, disable=quiet)
        running: collections.deque[tuple[np.ndarray, jax.Array]] = collections.deque()
        for step, batch in enumerate(bar):
            self.stop.check(step)
            running.append((plan.rows(step), compute(variables, batch, self.feed.store)))
            while len(running) > (BATCHES_IN_FLIGHT if step < steps[-1] else 0):
                rows, logits = running.popleft()
                yield rows, np.asarray(logits)[: len(rows)]

    def predict(self, variables: Any, split: Split, temperature: float = 1.0) -> Predictions:
        """The likeliest answer, or for a multiple-choice question the likeliest choice."""
        vocabulary, is_stacked = self.corpus.answers, kernel_ridge.COLLECTION in variables
        find_label = functools.cache(vocabulary.index)
        answers, confidence = [""] * len(split), np.zeros(len(split))
        candidate_scores: list[Any] = [()] * len(split)
        step = self._stacked_step if is_stacked else self._step
        for rows, outputs in self._batches(step, variables, split):
            outputs = np.atleast_3d(outputs)
            batch_probabilities = probabilities(outputs[..., 0], temperature)
            labels = batch_probabilities.argmax(1).tolist()
            for i, (row, label) in enumerate(zip(rows.tolist(), labels, strict=True)):
                p = batch_probabilities[i]
                answers[row], confidence[row] = vocabulary.answers[label], p[label]
                if choices := split.examples[row].choices:
                    offered = [-1 if (j := find_label(each)) is None else p[j] for each in choices]
                    answers[row], confidence[row] = choices[np.argmax(offered)], max(0, *offered)
                    label = find_label(answers[row]) or 0
                candidate_scores[row] = outputs[i, label, 1:].tolist()
        doubts = [[UNCHECKED]] * len(split)
        return Predictions(answers, confidence, doubts, np.array(candidate_scores))

    def credit(self, split: Split, predictions: Predictions) -> np.ndarray:
        return metrics.correctness(split.examples, predictions.answers, self.corpus.dataset.scoring)

    def accuracy(self, variables: Any, split: Split) -> float:
        return 100 * float(self.credit(split, self.predict(variables, split)).mean())

    def temperature(self, variables: Any, split: Split) -> float:
        """The softmax temperature that calibrates the model on `split`."""
        rows, logits = map(np.concatenate, zip(*self.logits(variables, split), strict=True))
        answers = [self.corpus.answers.answers[i] for i in logits.argmax(-1)]
        examples = [split.examples[row] for row in rows]
        return fit_temperature(
            logits, metrics.correctness(examples, answers, self.corpus.dataset.scoring)
        )
