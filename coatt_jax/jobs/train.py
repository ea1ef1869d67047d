"""From raw photos and questions to a trained, scored model."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import optax
from ml_collections import ConfigDict

from coatt_jax import models
from coatt_jax.config import pick
from coatt_jax.config.variants import count_folds, get_text_encoder_name
from coatt_jax.devices import backend, hosts
from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.precision import products_in
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.inference.label_errors import find_label_errors
from coatt_jax.inference.scored import TrainingSummary
from coatt_jax.jobs.data import Tables, load_dataset
from coatt_jax.jobs.prepare import choose_encoder, stored_features, training_corpus
from coatt_jax.jobs.results import publish, score_splits
from coatt_jax.metrics.blind import BlindBaseline
from coatt_jax.photos.known import KnownPhotos
from coatt_jax.pipeline.feed import Feed
from coatt_jax.pipeline.sampling import TrainingPlan
from coatt_jax.pipeline.summary import describe
from coatt_jax.recipes.base import Recipe
from coatt_jax.recipes.grounded.recipe import GroundedRecipe
from coatt_jax.storage import Folder
from coatt_jax.training.loop import Trainer
from coatt_jax.training.profiling import record_trace
from coatt_jax.training.schedule import Descent, Duration, small_batch
from coatt_jax.training.step import Learner
from coatt_jax.workdir import record
from coatt_jax.workdir.claim import claim
from coatt_jax.workdir.history import History
from coatt_jax.workdir.saved import SavedModel
from coatt_jax.workdir.writer import Writer

_log = logging.getLogger(__name__)


class Given(NamedTuple):
    """What a caller in Python may give that a config cannot hold."""

    tables: Tables | None = None
    module: models.ModuleFactory | None = None
    optimizer: optax.GradientTransformation | None = None


def train(
    config: ConfigDict,
    workdir: Folder,
    stop: StopRequest,
    given: Given = Given(),  # noqa: B008 (it is immutable)
    keep_results: bool = False,
    profile: bool = False,
) -> dict[str, Any]:
    """Starts or resumes the run in `workdir`, and returns its scores.

    With `keep_results`, a run that has already finished under this config is not scored again.
    With `profile`, a trace of a few training steps is written to `workdir`.
    """
    backend.require(config.device)
    with contextlib.ExitStack() as held:
        checks: list[Callable[[], None]] = []
        hosts.from_leader(lambda: checks.append(held.enter_context(claim(workdir))))
        earlier = hosts.from_leader(lambda: record.read(workdir))
        if (version := record.version_of(earlier)) == 1:
            config.update_from_flattened_dict(record.kept_settings(earlier, config.to_dict()))
        settings = config.to_dict()
        settings["model"] |= {"name": models.OWN} if given.module else {}
        settings["train"] |= {"optimizer": models.OWN} if given.optimizer else {}
        record.require_same_settings(workdir, earlier, settings)

        is_verbatim = version >= 3 and not given.module  # Such a run stores layer means too.
        encoder = _encoder(config, earlier, layer_means=is_verbatim)
        text = _text_encoder(settings["model"], earlier)
        dataset = load_dataset(config, given.tables, merge_answers=version > 1)
        corpus = training_corpus(config, dataset, verbatim=is_verbatim)
        sizes = len(corpus.words), len(corpus.answers)
        model = models.build(
            settings["model"], *sizes, encoder.precision, given.module, encoder.layer_count
        )
        digests = {"backbone": encoder.fingerprint, **corpus.digests()}
        digests["text encoder"] = text.revision if text else ""
        record.require_same_data(workdir, earlier, digests)

        held.enter_context(stop.deferred())
        features = stored_features(corpus, encoder, config.cache_dir, stop)
        digests |= corpus.photo_digest(features.keys)
        record.require_same_data(workdir, earlier, digests)
        if keep_results and (kept := hosts.from_leader(lambda: record.results(workdir, settings))):
            return kept
        _log.info("%s", "\n".join(notes := describe(corpus, features.keys)))
        resolved = {"version": version, "digests": digests, "text_encoder": text and vars(text)}
        hosts.from_leader(lambda: record.write(workdir, settings, encoder, **resolved))

        recipe = make_recipe(config, model, encoder, text, stop)
        corpus = recipe.prepare_corpus(corpus, features)
        held.enter_context(products_in(encoder.precision))
        feed = Feed(features, data_mesh(), config.features.placement)
        evaluator = Evaluator(model, corpus, feed, config.train.batch_size, stop)
        variables, history = recipe.init_frozen_variables(corpus, features), History()
        _log.info("Training on %d devices", feed.mesh.size)
        if not isinstance(model, models.KernelRidgeModel):  # That one has no parameters.
            with Writer(workdir, config.train.save_seconds, *checks) as writer:
                trainer = make_trainer(config, evaluator, writer, variables, given.optimizer)
                trainer.run(functools.partial(record_trace, workdir) if profile else None)
            variables, history = trainer.best, trainer.history

        trained_on = {photo.content: photo for photo in corpus.photos("train", features.keys)}
        saved = SavedModel(
            settings["model"],
            encoder,
            corpus.words,
            corpus.answers,
            config.data.max_words,
            1.0,
            variables,
            KnownPhotos.of(list(trained_on.values())),
            BlindBaseline.fit(dataset.train),
            config.data.split_by,
            given.module,
            text,
        )
        final = recipe.finalize_model(saved, evaluator)
        hosts.from_leader(lambda: final.model.save(workdir / "model"))
        scored = score_splits(config, evaluator, final.model, final.validation_model)
        suspects = find_label_errors(corpus, final.training_predictions)
        run = TrainingSummary(history, suspects, final.leaderboards)
        return publish(workdir, scored, evaluator, final.model, notes, run)


def make_recipe(
    config: ConfigDict,
    model: nn.Module,
    encoder: EncoderSpec,
    text: Checkpoint | None,
    stop: StopRequest,
) -> Recipe:
    if not isinstance(model, models.GroundedCoAtt | models.KernelRidgeModel):
        return Recipe(config.train.calibrate, config.sure_precision)
    return GroundedRecipe(
        calibrate=config.train.calibrate,
        sure_precision=config.sure_precision,
        encoder=encoder,
        text_encoder=TextEncoder(text, encoder.precision) if text else None,
        has_members=isinstance(model, models.GroundedCoAtt),
        fold_count=count_folds(config.model),
        max_words=config.data.max_words,
        soft_targets=config.train.soft_targets,
        cache_dir=config.cache_dir,
        check_stop=stop.check,
    )


def make_trainer(
    config: ConfigDict,
    evaluator: Evaluator,
    writer: Writer,
    frozen: dict[str, Any],
    optimizer: optax.GradientTransformation | None = None,
) -> Trainer:
    corpus, train = evaluator.corpus, config.train
    split, size = corpus.splits["train"], train.batch_size
    if split.states and train.anneal_epochs:
        questions = len(split) // split.wordings
        size = min(size, small_batch(questions, train.anneal_epochs, train.anneal_steps))
    plan = TrainingPlan(split, size, config.seed, train.share_images)
    duration = pick(Duration, train, steps_per_epoch=plan.steps_per_epoch)
    optimizer = optimizer or pick(Descent, train).make(duration)
    learner = Learner(evaluator.model, optimizer, config.seed, plan.steps_per_epoch)
    return Trainer(learner, plan, duration, evaluator, writer, frozen)


def _encoder(config: ConfigDict, earlier: record.Record | None, layer_means: bool) -> EncoderSpec:
    """A resumed run keeps its precision, and its revision of weights from the hub."""
    if earlier is None:
        return choose_encoder(config, config.precision, layer_means)
    pinned = EncoderSpec.from_json(earlier["resolved"]["encoder"])
    if earlier["backbone"] == config.backbone and not any(b.is_folder for b in pinned.backbones):
        return pinned
    return choose_encoder(config, pinned.precision, layer_means)


def _text_encoder(model: dict[str, Any], earlier: record.Record | None) -> Checkpoint | None:
    """The leader pins it for all hosts, and a resumed run keeps its revision from the hub."""
    if not (name := get_text_encoder_name(model)):
        return None
    pinned = earlier and earlier["resolved"].get("text_encoder")
    if pinned and pinned["name"] == name and not Checkpoint(**pinned).is_folder:
        return Checkpoint(**pinned)
    return Checkpoint(**hosts.from_leader(lambda: vars(Checkpoint.find(name))))
