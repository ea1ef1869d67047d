"""Generated questions and features of COCO-QA's size, and the product's steps on them."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import jax
import ml_dtypes
import numpy as np
from jax.sharding import NamedSharding

from benchmarks.limit import REGIONS
from coatt_jax import models
from coatt_jax.config import load_config, pick
from coatt_jax.datasets import Example
from coatt_jax.devices.mesh import (
    SPLIT,
    WHOLE,
    data_mesh,
    get_platform,
    on_each_device,
    replicate,
    to_host,
)
from coatt_jax.devices.precision import choose_precision
from coatt_jax.devices.tuning import compiled_for_one_use
from coatt_jax.encoders.encoder import resolve
from coatt_jax.features.reader import Features
from coatt_jax.features.store import Store
from coatt_jax.inference.answerer import Answerer
from coatt_jax.inference.evaluation import eval_step
from coatt_jax.models.grounded.pretrained import init_pretrained_variables
from coatt_jax.pipeline.batches import (
    BLOCK_STEPS,
    SAMPLED_BATCHES,
    Dealer,
    get_row_multiple,
    training_dealer,
)
from coatt_jax.pipeline.corpus import Split
from coatt_jax.pipeline.feed import Feed
from coatt_jax.pipeline.resident import Resident
from coatt_jax.pipeline.sampling import TrainingPlan
from coatt_jax.recipes.grounded.pretrained import EMBEDDED_WORDS_WITH_ENCODER
from coatt_jax.text import AnswerVocabulary, WordVocabulary
from coatt_jax.training.dispatch import StepDispatcher
from coatt_jax.training.schedule import Descent, Duration
from coatt_jax.training.step import Learner
from coatt_jax.workdir.saved import SavedModel

VOCABULARY, ANSWERS = 9738, 430
SHARD_ROWS = 128
TEXT_WIDTH = 384  # MiniLM's.


def questions(count: int, images: int) -> Split:
    """Lengths are drawn as the PyTorch baseline draws them. Images take turns."""
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.gamma(7, 1.38, count).round(), 4, 26).astype(int)
    ids = rng.integers(2, VOCABULARY, (count, lengths.max()), np.int32)
    return Split(
        [Example(0, "", "")] * count,
        tokens=ids * (np.arange(lengths.max()) < lengths[:, None]),
        images=np.arange(count, dtype=np.int32) % images,
        cut=0,
        labels=rng.integers(ANSWERS, size=(count, 1), dtype=np.int32),
        weights=np.ones((count, 1), np.float32),
    )


def random_features(images: tuple[int, ...], channels: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    features = np.empty((*images, REGIONS, channels), ml_dtypes.bfloat16)
    for image in np.ndindex(images):
        features[image] = rng.random((REGIONS, channels), np.float32)
    return features


def stored_features(folder: str, images: int, channels: int, row_count: int = 0) -> Features:
    """A real store in `folder`, filled with noise unless it is there already.

    With a `row_count`, the stored images are repeated to that many rows.
    """
    store, keys = Store(folder, "noise", (REGIONS, channels)), [f"{i:032x}" for i in range(images)]
    if len(store.locate(keys)) < images:
        noise = random_features((SHARD_ROWS,), channels)
        for start in range(0, images, SHARD_ROWS):
            mine = keys[start : start + SHARD_ROWS]
            store.add(mine, noise[: len(mine)])
    rows = [keys[row % images] for row in range(row_count or images)]
    return Features(store, rows, store.locate(keys))


def add_text_states(split: Split, members: int) -> Split:
    """With random text encoder states and folds, as the `best` recipe has them."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(VOCABULARY, TEXT_WIDTH)).astype(np.float16)
    states = [table[row[row > 0]] for row in split.tokens]
    return dataclasses.replace(split, states=states, folds=rng.integers(members, size=len(split)))


def make_pretrained_variables(channels: int) -> dict[str, Any]:
    """Random frozen variables for `best`, with the shapes that a SigLIP of `channels` gives."""
    head_count, hidden, rng = max(1, channels // 64), 4 * channels, np.random.default_rng(0)
    arrays = init_pretrained_variables(EMBEDDED_WORDS_WITH_ENCODER, ANSWERS, channels)
    shapes = {name: x.shape for name, x in arrays.items() if x.ndim and x.dtype == np.float32}
    shapes |= {
        "keys": (channels, head_count),
        "values": (head_count, channels, channels // head_count),
        "up": (channels, hidden),
        "up_bias": (hidden,),
        "down": (hidden, channels),
        "down_bias": (channels,),
        "slope": (channels, channels),
        "text_centre": (TEXT_WIDTH,),
    }
    arrays |= {name: rng.normal(0, 0.03, shape).astype("f4") for name, shape in shapes.items()}
    shapes = {"gate": (3 * TEXT_WIDTH,), "gate_bias": (), "centre": (TEXT_WIDTH,)}
    shapes["offset"] = TEXT_WIDTH, TEXT_WIDTH
    adapter = {name: rng.normal(0, 0.03, shape).astype("f4") for name, shape in shapes.items()}
    return {"pretrained": arrays | {"text_scale": np.ones((), np.float32)}, "text_adapter": adapter}


class Workload:
    """A freshly initialised model on all devices, with a plan of batches of `split`.

    `variant` and `settings` change the `coco_qa` config.
    """

    def __init__(
        self,
        split: Split,
        channels: int,
        settings: Mapping[str, Any],
        mesh: Any = None,
        variant: str = "",
    ) -> None:
        self.config = config = load_config(f"coco_qa:{variant}", settings)
        self.precision, self.mesh = choose_precision(config.precision), mesh or data_mesh()
        self.model = models.build(config.model.to_dict(), VOCABULARY, ANSWERS, self.precision)
        self.feature_shape, grounded = (REGIONS, channels), config.model.name == "grounded"
        self.frozen = make_pretrained_variables(channels) if grounded else None
        split = add_text_states(split, config.model.members) if grounded else split
        self.plan = TrainingPlan(split, config.train.batch_size, 0, config.train.share_images)
        platform, devices = get_platform(self.mesh), self.mesh.size
        self.dealers = {
            "train": training_dealer(self.plan, devices, platform),
            "infer": Dealer(
                self.plan, devices, SAMPLED_BATCHES, row_multiple=get_row_multiple(platform)
            ),
        }
        steps = self.plan.steps_per_epoch
        optimizer = pick(Descent, config.train).make(
            pick(Duration, config.train, steps_per_epoch=steps)
        )
        learner = Learner(self.model, optimizer, 0, steps)
        self.initialize = functools.partial(learner.initial_state, self.feature_shape, self.frozen)
        self.step = on_each_device(learner.step, self.mesh, donate=True)
        self.run_steps = on_each_device(learner.run_steps, self.mesh, donate=True)
        self.eval_step = on_each_device(functools.partial(eval_step, self.model), self.mesh)

    @functools.cached_property
    def state(self) -> Any:
        return replicate(self.mesh, to_host(compiled_for_one_use(self.initialize)()))

    def train(self, batch: Any, store: Any = None) -> jax.Array:
        self.state, loss = self.step(self.state, batch, store)
        return loss

    def train_range(self, feed: Feed, steps: range) -> None:
        """Takes `steps` as the trainer does, with their input, and waits for the last."""
        step, epoch_steps = steps.start, self.plan.steps_per_epoch
        with (
            contextlib.closing(feed.load_chunks(self.dealers["train"], steps)) as chunks,
            StepDispatcher(self.run_steps, feed.store, chunks, steps) as dispatcher,
        ):
            while step < steps.stop:
                epoch_end = (step // epoch_steps + 1) * epoch_steps
                self.state, step_count = dispatcher.dispatch(self.state, epoch_end)
                step += step_count
            dispatcher.wait()

    def infer(self, batch: Any, store: Any = None) -> jax.Array:
        return self.eval_step(self.state.variables, batch, store)

    def lower(self, task: str, resident: bool) -> Any:
        """One "train" or "infer" step, or a "dispatch" of resident steps, without any data."""

        def describe(tree: Any, spec: Any) -> Any:
            sharding = NamedSharding(self.mesh, spec)
            return jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree
            )

        dealer = self.dealers["infer" if task == "infer" else "train"]
        shares = dealer.deal(0, range(self.mesh.size))
        if task == "dispatch":
            shares = jax.tree.map(lambda x: np.stack([x] * BLOCK_STEPS), shares)
        batch = jax.tree.map(lambda *parts: np.concatenate(parts), *shares)
        features: Any = SimpleNamespace(shape=(0, *self.feature_shape))
        store = Resident.outline(features, int(self.plan.split.images.max()) + 1, self.mesh)
        if not resident:
            shape = *batch.images.shape, *self.feature_shape
            batch = batch._replace(images=jax.ShapeDtypeStruct(shape, ml_dtypes.bfloat16))
        state = describe(jax.eval_shape(self.initialize), WHOLE)
        inputs = describe(batch, SPLIT), store if resident else None
        if task == "dispatch":
            return self.run_steps.lower(state, *inputs, describe(np.zeros(2, np.int32), WHOLE))
        if task == "infer":
            return self.eval_step.lower(state.variables, *inputs)
        return self.step.lower(state, *inputs)


def answerer(work: Workload, variables: dict[str, Any]) -> Answerer:
    """The model as `coatt_jax.load` would give it. Its backbone is never run."""
    words = WordVocabulary([f"w{i}" for i in range(VOCABULARY)])
    answers = AnswerVocabulary([f"a{i}" for i in range(ANSWERS)])
    encoder = resolve("patches", image_size=224, precision=work.precision)
    return Answerer(
        SavedModel(work.config.model.to_dict(), encoder, words, answers, 26, 1.0, variables)
    )
