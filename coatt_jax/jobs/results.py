"""The scores, predictions and report with which training and evaluation end."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from coatt_jax import metrics
from coatt_jax.devices import hosts
from coatt_jax.devices.mesh import replicate
from coatt_jax.inference.calibration import calibration_error
from coatt_jax.inference.doubts import add_doubts
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.inference.scored import Scored, TrainingSummary
from coatt_jax.jobs import outputs
from coatt_jax.metrics import wordnet
from coatt_jax.metrics.verdict import headlines
from coatt_jax.pipeline.corpus import Split
from coatt_jax.storage import Folder
from coatt_jax.workdir import record
from coatt_jax.workdir.saved import SavedModel

_log = logging.getLogger(__name__)


def score_splits(
    config: ConfigDict,
    evaluator: Evaluator,
    saved: SavedModel,
    validation_model: SavedModel | None = None,
) -> dict[str, Scored]:
    """`validation_model` answers the validation split, if `saved` stores its rows."""
    corpus, keys = evaluator.corpus, evaluator.feed.features.keys
    wups = corpus.dataset.wups and hosts.is_leader()
    nouns = wordnet.if_available(config.cache_dir, config.data.download) if wups else None

    def scored(name: str, split: Split) -> Scored:
        model = validation_model if name == "val" and validation_model else saved
        variables = replicate(evaluator.feed.mesh, model.variables)
        found = evaluator.predict(variables, split, model.temperature)
        found = add_doubts(model, evaluator, split, found)
        if name in corpus.dataset.unanswered:
            return Scored(split, found)
        photos, credit = corpus.photos(name, keys), evaluator.credit(split, found)
        seen = None
        if split.folds is not None:  # Only the member that never saw these photos answers.
            seen = np.zeros(len(split), bool)
        elif "train" in corpus.splits:
            trained_on = {photo.picture for photo in corpus.photos("train", keys)}
            seen = np.array([photo.picture in trained_on for photo in photos])
        elif saved.photos:
            seen = saved.photos.holds(photos)
        scores = metrics.score(
            split.examples,
            found.answers,
            corpus.dataset.scoring,
            nouns=nouns,
            pictures=[photo.picture for photo in photos] if corpus.dataset.photos else (),
            seen=seen,
            blind=saved.blind,
            doubts=found.doubts if saved.abstention else None,
        )
        if saved.abstention:
            scores["sure_precision"] = saved.abstention.precision
            scores["sure_precision_reached"] = saved.abstention.reached
        scores["calibration_error"] = round(calibration_error(found.confidence, credit), 2)
        scores |= {"questions_cut": split.cut} if split.cut else {}
        if len(np.unique(split.images)) > 1:
            shuffled = split.with_shuffled_images(config.seed)
            scores["accuracy_shuffled_images"] = round(evaluator.accuracy(variables, shuffled), 2)
        return Scored(split, found, credit, scores)

    return {name: scored(name, split) for name, split in corpus.splits.items() if name != "train"}


def publish(
    workdir: Folder | None,
    scored: dict[str, Scored],
    evaluator: Evaluator,
    saved: SavedModel,
    notes: Sequence[str],
    training: TrainingSummary,
) -> dict[str, Any]:
    """Logs the scores. Writes predictions, the card, the report and, last, `results.json`."""
    results = {name: each.scores for name, each in scored.items() if each.scores}
    for name, scores in results.items():
        _log.info("%s", "\n  ".join(headlines(name, scores)))
    if not workdir:
        return results

    def write() -> None:
        outputs.write_predictions(workdir, scored)
        if training.suspects:
            outputs.write_suspects(workdir, training.suspects)
            outputs.write_card(workdir, evaluator, saved, results)
        if results:
            outputs.write_report(workdir, scored, evaluator, saved, notes, training)
        workdir.write_json(record.RESULTS, results)

    hosts.from_leader(write)
    _log.info("The results and report.html are in %s", workdir)
    return results
