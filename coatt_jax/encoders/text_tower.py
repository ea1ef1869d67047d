"""SigLIP's text tower, run block by block. Padding is attended to, as in training."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from coatt_jax.devices.precision import products_in
from coatt_jax.devices.tuning import compiled
from coatt_jax.encoders import loading
from coatt_jax.encoders.base import Params
from coatt_jax.encoders.dense import Dense, dense_params
from coatt_jax.encoders.siglip import tower_params
from coatt_jax.encoders.transformer import Across, Block, Sizes, everywhere
from coatt_jax.encoders.weights import Checkpoint

TEXT_BATCH = 8
THREADS = 3  # Further batches keep the cores busy while one is in a small step.

# A block's index and its input [texts, length, width] to its output.
RunBlock = Callable[[int, jax.Array], jax.Array]


class TextTower:
    def __init__(self, checkpoint: Checkpoint, sizes: Sizes, precision: str) -> None:
        self.checkpoint, self.sizes, self.precision = checkpoint, sizes, precision
        self._tensors = tensors = checkpoint.tensors()
        self._positions = tensors["text_model.embeddings.position_embedding.weight"]
        self.length = len(self._positions)
        params = tower_params(
            tensors, "text_model", "final_layer_norm", sizes.depth, self._positions
        )
        params["head"] = dense_params(tensors, "text_model.head")
        params = jax.device_put(loading.cast(params, precision), jax.local_devices()[0])
        self.blocks = [params.pop(f"block{i}") for i in range(sizes.depth)]
        self._ends = params
        self._block, self._finish = (compiled(f, False) for f in (self.block, self._vectors))

    def block(self, params: Params, x: jax.Array, across: Across = everywhere) -> Any:
        return Block(self.sizes, across).apply({"params": params}, x)

    def exact(self, index: int, x: jax.Array) -> jax.Array:
        return self._block(self.blocks[index], x)

    def forward(self, ids: np.ndarray, run: RunBlock) -> jax.Array:
        """Ids [texts, length] to float32 [texts, projection]."""
        words = self._tensors.rows("text_model.embeddings.token_embedding.weight", ids)
        x = jax.device_put(words + self._positions, jax.local_devices()[0])
        with products_in(self.precision):
            for index in range(self.sizes.depth):
                x = run(index, x)
            return self._finish(self._ends, x)

    def embed(self, ids: np.ndarray, run: RunBlock) -> np.ndarray:
        """`forward` for any number of texts."""
        batches = np.pad(ids, ((0, -len(ids) % TEXT_BATCH), (0, 0)))
        batches = batches.reshape(-1, TEXT_BATCH, self.length)
        with ThreadPoolExecutor(THREADS) as pool:
            found = pool.map(lambda batch: np.asarray(self.forward(batch, run)), batches)
            return np.concatenate(list(found))[: len(ids)]

    def _vectors(self, params: Params, x: jax.Array) -> jax.Array:
        last = nn.LayerNorm(self.sizes.epsilon).apply({"params": params["norm"]}, x[:, -1])
        head = Dense(len(params["head"]["bias"]))
        return jnp.asarray(head.apply({"params": params["head"]}, last), jnp.float32)
