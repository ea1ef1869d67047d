"""The hooks of the grounded recipe."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.features.reader import Features
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.models.grounded import kernel_ridge, text_adapter
from coatt_jax.pipeline.corpus import Corpus
from coatt_jax.pipeline.reading import QuestionEncoder, compute_prototypes, make_cached_encoder
from coatt_jax.recipes.abstention import fit_abstention_policy
from coatt_jax.recipes.base import FinalModel, Recipe
from coatt_jax.recipes.grounded.augmentation import add_noise, fit_text_adapter
from coatt_jax.recipes.grounded.folds import assign_folds
from coatt_jax.recipes.grounded.out_of_fold import fit_stack
from coatt_jax.recipes.grounded.pooling import load_pooling_head
from coatt_jax.recipes.grounded.pretrained import build_pretrained_variables
from coatt_jax.workdir.saved import SavedModel

MAX_AUGMENTED_ROWS = 50_000  # A larger training split gets no noisy copies.
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class GroundedRecipe(Recipe):
    """The hooks must be called in order: `prepare_corpus` fits what the other two store."""

    encoder: EncoderSpec
    text_encoder: TextEncoder | None
    has_members: bool  # False for `fast`, which has no co-attention to train.
    fold_count: int
    max_words: int
    soft_targets: bool
    cache_dir: str
    check_stop: Callable[[], None]
    _prototypes: np.ndarray | None = None
    _adapter_variables: dict[str, Any] = dataclasses.field(default_factory=dict)

    def prepare_corpus(self, corpus: Corpus, features: Features) -> Corpus:
        """Adds folds, the text encoder's states and a noisy copy of each training row."""
        if not self.text_encoder:
            return corpus
        if self.fold_count > 1:
            corpus = assign_folds(corpus, features.keys, self.fold_count, self.soft_targets)
        encode = make_cached_encoder(self.text_encoder, self.cache_dir, self.check_stop)
        encoder = QuestionEncoder(corpus.words, self.max_words, self.text_encoder)
        texts = [example.question for example in corpus.splits["train"].examples]
        questions = {text: encoder.tokenize(text)[: self.max_words] for text in set(texts)}
        distinct = [questions[text] for text in sorted(questions)]
        self._prototypes = compute_prototypes(corpus.words, distinct, encode(distinct))
        if corpus.words.verbatim:  # A run from format 2 has no adapter in its checkpoints.
            adapter = fit_text_adapter(distinct, corpus.words, encode)
            self._adapter_variables = {text_adapter.COLLECTION: adapter}
        encoder = dataclasses.replace(encoder, prototypes=self._prototypes)
        corpus = encoder.encode_corpus(corpus, self.cache_dir, self.check_stop)
        if self.has_members and len(texts) < MAX_AUGMENTED_ROWS:
            noisy = {text: add_noise(words, corpus.words) for text, words in questions.items()}
            wordings = [each[text] for each in (questions, noisy) for text in texts]
            twice = corpus.splits["train"].take(np.tile(np.arange(len(texts)), 2))
            twice = encoder.encode_split(twice, wordings, encode)
            corpus.splits["train"] = dataclasses.replace(twice, wordings=2)
        _log.info("Read the questions, with a vocabulary of %d words", len(corpus.words))
        return corpus

    def init_frozen_variables(self, corpus: Corpus, features: Features) -> dict[str, Any]:
        if not self.has_members:
            variables = {"pretrained": load_pooling_head(self.encoder, with_mlp=True)}
        else:
            variables = build_pretrained_variables(
                corpus, features, self.encoder, self.cache_dir, self.check_stop
            )
        return variables | self._adapter_variables

    def finalize_model(self, model: SavedModel, evaluator: Evaluator) -> FinalModel:
        """Stacks the candidates, and fits the abstention policy on out-of-fold predictions."""
        model = dataclasses.replace(model, prototypes=self._prototypes)
        if self.fold_count == 1:
            return super().finalize_model(model, evaluator)
        stack = fit_stack(model, evaluator)
        for case, row_count, accuracies in stack.leaderboards:
            ranking = ", ".join(f"{name} {value:.1f}" for name, value in accuracies.items())
            _log.info("Out-of-fold accuracy on %s (%d questions): %s", case, row_count, ranking)
        policy = fit_abstention_policy(model, evaluator, stack.held_out, self.sure_precision)
        variables = model.variables | {kernel_ridge.COLLECTION: stack.arrays}
        model = validation_model = dataclasses.replace(
            model, variables=variables, abstention=policy
        )
        if not evaluator.corpus.dataset.own_val:  # The validation rows are within fold 0.
            index = stack.support_indexes.get(0, policy.support)
            validation_model = dataclasses.replace(
                model,
                variables=variables | {kernel_ridge.COLLECTION: stack.arrays_without_first_fold},
                abstention=dataclasses.replace(policy, support=index),
            )
        return FinalModel(model, validation_model, stack.training_predictions, stack.leaderboards)
