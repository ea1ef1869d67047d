"""Estimates training's device memory from array shapes alone. Nothing is compiled or run."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from coatt_jax import models
from coatt_jax.config import pick
from coatt_jax.jobs.dry_run.data import DataCounts
from coatt_jax.pipeline.feed import compute_required_bytes
from coatt_jax.training.schedule import Descent, Duration
from coatt_jax.workdir.checkpoints import KEEP

# Questions are packed, so a step costs their mean length, which is less in each published set.
ASSUMED_WORDS = 26


class TrainingMemory(NamedTuple):
    """Sizes in bytes."""

    variables: int
    optimizer: int
    gradients: int
    activations: int  # Saved for the backward pass, for one batch over all devices.
    image: int  # One image's features.
    batch_size: int

    def estimate_checkpoint_bytes(self) -> int:
        """Each has the latest and the best variables. The oldest is removed after a new save."""
        return (KEEP + 1) * (2 * self.variables + self.optimizer)

    def estimate_device_bytes(self, device_count: int, resident_images: int) -> int:
        """What each device needs, by the rule of `features.placement=auto`."""
        step = self.gradients + self.activations / device_count
        questions = math.ceil(self.batch_size / device_count)
        images = resident_images / device_count
        required = compute_required_bytes(step, questions, images, self.image)
        return round(self.variables + self.optimizer + required)


def estimate_training_memory(
    config: ConfigDict, counts: DataCounts, feature_shape: tuple[int, int], precision: str
) -> TrainingMemory:
    """Gives each question its own image. An unknown vocabulary has the smallest possible size."""
    sizes = max(counts.word_count, 2), max(counts.answer_count, 2)
    model, train = models.build(config.model.to_dict(), *sizes, precision), config.train
    words = min(config.data.max_words, ASSUMED_WORDS)
    features = jax.ShapeDtypeStruct((train.batch_size, *feature_shape), jnp.bfloat16)
    tokens = jax.ShapeDtypeStruct((train.batch_size, words), jnp.int32)

    def get_residuals(variables: Any, *inputs: jax.Array) -> Any:
        def compute_logits(params: Any) -> jax.Array:
            rngs = {"dropout": jax.random.key(0)}
            output: Any = model.apply(
                variables | {"params": params}, *inputs, train=True, rngs=rngs
            )
            return output.logits

        return jax.vjp(compute_logits, variables["params"])[1]

    variables = jax.eval_shape(lambda *x: model.init(jax.random.key(0), *x), features, tokens)
    optimizer = pick(Descent, train).make(pick(Duration, train, steps_per_epoch=1))
    return TrainingMemory(
        variables=_count_bytes(variables),
        optimizer=_count_bytes(jax.eval_shape(optimizer.init, variables["params"])),
        gradients=_count_bytes(variables["params"]),
        activations=_count_bytes(jax.eval_shape(get_residuals, variables, features, tokens)),
        image=_count_bytes(features) // train.batch_size,
        batch_size=train.batch_size,
    )


def _count_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
