"""The models and their parts, as Flax Linen modules: arrays in, arrays out.

Every model is called as `(features, tokens, image_index=None, packing=None, train=False)` and
returns an `Output`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from coatt_jax.models.abc_cnn import ABCCNN, ConfigurableConvolution
from coatt_jax.models.attention import AlternatingCoAttention, Attend, ParallelCoAttention, affinity
from coatt_jax.models.baselines import LSTMBaseline
from coatt_jax.models.batch import Items, Output, Packing, Questions, Reading
from coatt_jax.models.grounded.ensemble import GroundedCoAtt
from coatt_jax.models.grounded.kernel_ridge import KernelRidgeModel
from coatt_jax.models.hiecoatt import AnswerLayers, HieCoAtt
from coatt_jax.models.own import OWN, ModuleFactory, OwnModel
from coatt_jax.models.question import PhraseLevel, QuestionHierarchy, QuestionLevel, WordLevel

__all__ = [
    "ABCCNN",
    "OWN",
    "AlternatingCoAttention",
    "AnswerLayers",
    "Attend",
    "ConfigurableConvolution",
    "GroundedCoAtt",
    "HieCoAtt",
    "Items",
    "LSTMBaseline",
    "ModuleFactory",
    "Output",
    "Packing",
    "ParallelCoAttention",
    "PhraseLevel",
    "QuestionHierarchy",
    "QuestionLevel",
    "Questions",
    "Reading",
    "WordLevel",
    "affinity",
    "build",
]

MODELS: dict[str, Any] = {
    "hiecoatt": HieCoAtt,
    "grounded": GroundedCoAtt,
    "kernel_ridge": KernelRidgeModel,
    "abc_cnn": ABCCNN,
    "lstm_qi": LSTMBaseline,
    "question_only": LSTMBaseline,
}


def build(
    settings: Mapping[str, Any],
    vocabulary: int,
    answers: int,
    precision: str,
    own: ModuleFactory | None = None,
    layer_count: int = 0,
) -> nn.Module:
    """The model that a config's `model` section describes, or the caller's `own`.

    `layer_count` is the encoder's: the number of feature rows that are layer means.
    """
    if own:
        return OwnModel(own(vocabulary, answers))
    name = settings["name"]
    given = {**settings, "name": None, "image": name != "question_only", "layer_count": layer_count}
    fields = {f.name: given[f.name] for f in dataclasses.fields(MODELS[name]) if f.name in given}
    return MODELS[name](vocabulary, answers, dtype=jnp.dtype(precision), **fields)
