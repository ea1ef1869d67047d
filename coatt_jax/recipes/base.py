"""The three hooks of a recipe, as the papers' recipe implements them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from coatt_jax.devices.mesh import replicate
from coatt_jax.features.reader import Features
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.inference.label_errors import TrainingPredictions, predict_training_rows
from coatt_jax.inference.scored import Leaderboard
from coatt_jax.pipeline.corpus import Corpus
from coatt_jax.recipes.abstention import fit_abstention_policy, predict_validation_rows
from coatt_jax.workdir.saved import SavedModel


class FinalModel(NamedTuple):
    model: SavedModel
    validation_model: SavedModel  # Without the validation rows, if `model` stores them.
    training_predictions: TrainingPredictions
    leaderboards: Sequence[Leaderboard] = ()


@dataclasses.dataclass
class Recipe:
    calibrate: bool
    sure_precision: float

    def prepare_corpus(self, corpus: Corpus, features: Features) -> Corpus:
        """The corpus that training and scoring use."""
        return corpus

    def init_frozen_variables(self, corpus: Corpus, features: Features) -> dict[str, Any]:
        """The Flax collections that the model needs and does not learn."""
        return {}

    def finalize_model(self, model: SavedModel, evaluator: Evaluator) -> FinalModel:
        """Fits the trained `model`'s temperature and abstention policy on the validation split."""
        variables = replicate(evaluator.feed.mesh, model.variables)
        if self.calibrate:
            temperature = evaluator.temperature(variables, evaluator.corpus.splits["val"])
            model = dataclasses.replace(model, temperature=temperature)
        held_out = predict_validation_rows(model, evaluator, variables)
        policy = fit_abstention_policy(model, evaluator, held_out, self.sure_precision)
        model = dataclasses.replace(model, abstention=policy)
        return FinalModel(
            model, model, predict_training_rows(evaluator, variables, model.temperature)
        )
