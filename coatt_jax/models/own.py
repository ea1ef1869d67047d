"""Lets a researcher's own module stand where ours do."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from coatt_jax.models.batch import Output

OWN = "own"
ModuleFactory = Callable[[int, int], nn.Module]  # From the numbers of words and of answers.


class OwnModel(nn.Module):
    """`module(features, tokens, train=...)` gets one image a question. It may return logits."""

    module: nn.Module

    def __call__(
        self,
        features: Array,
        tokens: Array,
        image_index: Array | None = None,
        packing: Any = None,
        *,
        train: bool = False,
    ) -> Output:
        features = features if image_index is None else features[image_index]
        output = self.module(features.astype(jnp.float32), tokens, train=train)
        return output if isinstance(output, Output) else Output(output.astype(jnp.float32), {}, {})
