"""Your own training loop around coatt_jax's modules, on every device, under `jax.pmap`.

JAX_NUM_CPU_DEVICES=2 python examples/own_loop.py
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from coatt_jax.models import HieCoAtt

KINDS, BATCH, DEVICES = 4, 32, jax.local_device_count()
model = HieCoAtt(vocabulary=2 + KINDS, answers=2, width=16, hidden=16, dropout=0.0)
optimizer, rng = optax.adam(1e-2), np.random.default_rng(0)


def batch() -> tuple[np.ndarray, ...]:
    """Each image has one region of each kind, lit or dark. Is the kind that is named lit?"""
    lit = rng.integers(2, size=(DEVICES, BATCH, KINDS, 1))
    asked = rng.integers(KINDS, size=(DEVICES, BATCH, 1))
    kinds = np.broadcast_to(np.eye(KINDS), (DEVICES, BATCH, KINDS, KINDS))
    features = np.concatenate([kinds, 2 * lit - 1], axis=-1, dtype=np.float32)
    return features, 2 + asked, np.take_along_axis(lit[..., 0], asked, -1)[..., 0]


@functools.partial(jax.pmap, axis_name="data")
def step(params: Any, state: Any, features: Any, tokens: Any, labels: Any) -> tuple[Any, ...]:
    def loss(params: Any) -> jax.Array:
        output: Any = model.apply(params, features, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(output.logits, labels).mean()

    value, gradient = jax.lax.pmean(jax.value_and_grad(loss)(params), "data")
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(params, updates), state, value


if __name__ == "__main__":
    features, tokens, _ = batch()
    params = jax.jit(model.init)(jax.random.key(0), features[0], tokens[0])
    start = params, optimizer.init(params)
    params, state = jax.tree.map(lambda x: jnp.stack([x] * DEVICES), start)
    for _step in range(300):
        params, state, loss = jax.block_until_ready(step(params, state, *batch()))
    print(f"Loss on {DEVICES} devices: {np.asarray(loss)[0]:.4f}")
