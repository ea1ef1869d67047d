"""Scores a saved model, with its own backbone and vocabularies."""

import logging
from typing import Any

from ml_collections import ConfigDict

from coatt_jax.datasets.tables.files import path_of
from coatt_jax.devices import backend
from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.precision import products_in
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.errors import UserError
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.inference.scored import TrainingSummary
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.prepare import stored_features
from coatt_jax.jobs.results import publish, score_splits
from coatt_jax.pipeline.corpus import encode
from coatt_jax.pipeline.feed import Feed
from coatt_jax.pipeline.summary import describe
from coatt_jax.storage import Folder
from coatt_jax.workdir import record
from coatt_jax.workdir.saved import SavedModel

_log = logging.getLogger(__name__)


def evaluate(
    saved: SavedModel,
    config: ConfigDict,
    workdir: Folder | None,
    stop: StopRequest,
    table: Any = None,
) -> dict[str, Any]:
    """On every row of `table`, or else on the config's test split. Returns the scores by split."""
    backend.require(config.device)
    if workdir and workdir.exists(record.NAME):
        raise UserError(
            f"{workdir} belongs to a training run, whose results this would replace. "
            "Choose another --workdir."
        )
    if workdir and workdir.local:
        inputs = (path_of(each) for each in (table, config.data.train, config.data.test))
        for path in filter(None, inputs):
            if (
                path.name.startswith("predictions")
                and path.resolve().parent == workdir.local.resolve()
            ):
                raise UserError(f"The results would replace {path}. Choose another --workdir.")
    # Split in another way, the table that it was trained on would hold out other photos.
    config.data.split_by = saved.split_by
    if table is not None:
        config.data.update(train="", val="", test="")
    dataset = load_dataset(config, None if table is None else {"test": table})
    if config.data.name == "table" and dataset.train:
        _log.info("Scoring the table's test split. To score every row, name it with --table.")
    for note in dataset.notes:
        _log.warning(note)
    splits = {"test": dataset.test, **dataset.unanswered}
    corpus = encode(dataset, splits, saved.words, saved.answers, saved.max_words)
    if not corpus.splits:
        raise UserError(f"{dataset.name} has no test questions.")
    with stop.deferred(), products_in(saved.encoder.precision):
        features = stored_features(corpus, saved.encoder, config.cache_dir, stop)
        notes = describe(corpus, features.keys)
        corpus = saved.question_encoder.encode_corpus(corpus, config.cache_dir, stop.check)
        feed = Feed(features, data_mesh(), config.features.placement)
        evaluator = Evaluator(saved.module, corpus, feed, config.train.batch_size, stop)
        scored = score_splits(config, evaluator, saved)
        return publish(workdir, scored, evaluator, saved, notes, TrainingSummary())
