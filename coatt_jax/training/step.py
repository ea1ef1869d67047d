"""The loss, and one step of training on one device."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from coatt_jax.devices.mesh import AXIS
from coatt_jax.models import Reading
from coatt_jax.pipeline.batches import Batch
from coatt_jax.pipeline.feed import model_inputs


class Totals(NamedTuple):
    """Sums over questions."""

    loss: Any
    correct: Any
    questions: Any


class TrainState(NamedTuple):
    step: Any
    variables: dict[str, Any]  # Flax collections; only "params" is trained.
    optimizer: Any
    epoch: Totals  # Since the epoch began.


def gradients(
    model: nn.Module, variables: dict[str, Any], batch: Batch, store: Any, key: jax.Array
) -> tuple[Totals, Any]:
    """The whole batch's totals, and the gradient of its mean softmax cross-entropy."""
    key = jax.random.fold_in(key, jax.lax.axis_index(AXIS))
    params, questions = variables["params"], jax.lax.psum(batch.weights.sum(), AXIS)

    @functools.partial(jax.grad, has_aux=True)
    def gradient(params: Any, batch: Batch, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        inputs, rngs = model_inputs(batch, store), {"dropout": key}
        output: Any = model.apply({**variables, "params": params}, *inputs, train=True, rngs=rngs)
        hot = jax.nn.one_hot(batch.labels, output.logits.shape[-1])
        targets = (hot * batch.weights[..., None]).sum(1)
        each = output.logits[None] if output.member_logits is None else output.member_logits
        losses = optax.softmax_cross_entropy(each, targets[None])
        if batch.reading is not None:  # No member learns from its own fold.
            learns = batch.reading.folds[None] != jnp.arange(len(each))[:, None]
            losses *= learns / learns.mean(0, keepdims=True)
        total = losses.sum() / len(each)
        correct = ((batch.labels == each.mean(0).argmax(-1)[:, None]) * batch.weights).sum()
        return total / questions, jnp.stack([total, correct])

    def add(so_far: Any, piece: tuple[Batch, jax.Array]) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, so_far, gradient(params, *piece)), None

    if batch.tokens.ndim == 2:
        mine = gradient(params, batch, key)
    else:
        nothing = jax.tree.map(jnp.zeros_like, params), jnp.zeros(2)
        mine, _ = jax.lax.scan(add, nothing, (batch, jax.random.split(key, len(batch.tokens))))
    grads, sums = jax.lax.psum(mine, AXIS)
    return Totals(sums[0], sums[1], questions), grads


class Learner(NamedTuple):
    """All that stays fixed from step to step."""

    model: nn.Module
    optimizer: optax.GradientTransformation
    seed: int
    steps_per_epoch: int

    def _key(self, stream: int) -> jax.Array:
        return jax.random.fold_in(jax.random.key(self.seed), stream)

    def initial_state(self, feature_shape: tuple[int, ...], frozen: Any = None) -> TrainState:
        """`frozen` is the collections that the model needs and does not learn."""
        features, tokens = jnp.zeros((1, *feature_shape)), jnp.ones((1, 1), jnp.int32)
        rngs = {"params": self._key(0)}
        inputs: list[Any] = [features, tokens]
        if frozen and "text_centre" in frozen["pretrained"]:
            inputs += [
                None,
                None,
                Reading(frozen["pretrained"]["text_centre"][None, None], -tokens[0]),
            ]
        _, variables = self.model.apply(frozen or {}, *inputs, rngs=rngs, mutable=True)
        nothing = Totals(*jnp.zeros(3))
        return TrainState(
            jnp.int32(0), dict(variables), self.optimizer.init(variables["params"]), nothing
        )

    def step(self, state: TrainState, batch: Batch, store: Any) -> tuple[TrainState, jax.Array]:
        """The next state and the batch's loss. It runs under `shard_map` or `pmap` alike."""
        key = jax.random.fold_in(self._key(1), state.step)
        totals, grads = gradients(self.model, state.variables, batch, store, key)
        params = state.variables["params"]
        updates, optimizer = self.optimizer.update(grads, state.optimizer, params)
        variables = {**state.variables, "params": optax.apply_updates(params, updates)}
        first = state.step % self.steps_per_epoch == 0
        epoch = jax.tree.map(lambda old, new: jnp.where(first, 0, old) + new, state.epoch, totals)
        return TrainState(
            state.step + 1, variables, optimizer, epoch
        ), totals.loss / totals.questions

    def run_steps(
        self, state: TrainState, batches: Batch, store: Any, bounds: Any
    ) -> tuple[TrainState, jax.Array]:
        """One step on each of `batches[bounds[0] : bounds[1]]`, and their losses at those indices.

        `bounds` is traced, so that one program serves every range and a step's result does not
        depend on where a run was stopped.
        """

        def take_step(index: Any, carry: tuple) -> tuple[TrainState, jax.Array]:
            state, loss = self.step(carry[0], jax.tree.map(lambda x: x[index], batches), store)
            return state, jnp.where(jnp.arange(len(carry[1])) == index, loss, carry[1])

        carry = state, jnp.zeros(len(batches.tokens))
        if len(batches.tokens) == 1:  # A loop would copy streamed features out of `batches`.
            return take_step(0, carry)
        return jax.lax.fori_loop(bounds[0], bounds[1], take_step, carry)
