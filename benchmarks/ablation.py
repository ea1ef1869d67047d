"""Cross-validates the `best` recipe over training images, whole or with one ingredient removed.

python -m benchmarks.ablation coco_qa:best whole places --set data.dir=DIR
"""

import argparse
import dataclasses
import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from coatt_jax import models
from coatt_jax.config import load_config
from coatt_jax.config.variants import get_text_encoder_name
from coatt_jax.datasets import Example
from coatt_jax.devices import process
from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.inference.calibration import fit_temperature, probabilities
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.prepare import choose_encoder, stored_features, training_corpus
from coatt_jax.jobs.train import make_recipe, make_trainer
from coatt_jax.pipeline.feed import Feed
from coatt_jax.storage import Folder, local_cache
from coatt_jax.training.step import TrainState
from coatt_jax.workdir.writer import Writer

FOLDS = 5
# An ingredient goes by zeroing pretrained arrays, or by holding corrections at their zero start.
WITHOUT = {
    "whole": (),
    "word_to_region_match": ("word_queries",),
    "learned_queries": ("word_query", "phrase_query", "question_query"),
    "places": ("places",),
    "pooling_attention": ("keys",),
    "word_codes": ("word_codes",),
    "answer_match": ("answer_embeddings",),
    "answer_codes": ("answer_codes",),
    "mentions": ("mentions",),
    "answer_counts": ("log_counts",),
}


def fold_of(example: Example) -> int:
    return zlib.crc32(Path(example.image).name.encode()) % FOLDS


def train_fold(
    config: ConfigDict,
    fold: int,
    removed: tuple[str, ...],
    kind: type[Evaluator] = Evaluator,
    lists: bool = False,
) -> tuple[Evaluator, Any]:
    """Trains on the other folds. Questions with a set of answers are scored only with `lists`."""
    dataset = load_dataset(config)
    examples = dataset.train + dataset.val
    train = [e for e in examples if fold_of(e) != fold]
    val = [e for e in examples if fold_of(e) == fold]
    val = [e for e in val if lists or dataset.scoring != "set" or len(e.answers) == 1]
    dataset = dataclasses.replace(
        dataset, train=train, val=val, test=[], unanswered={}, own_val=True
    )
    corpus, encoder = training_corpus(config, dataset), choose_encoder(config, config.precision)
    features = stored_features(corpus, encoder, config.cache_dir, StopRequest())
    sizes = len(corpus.words), len(corpus.answers)
    settings, name = config.model.to_dict(), get_text_encoder_name(config.model)
    model = models.build(settings, *sizes, encoder.precision, layer_count=encoder.layer_count)
    text_encoder = Checkpoint.find(name) if name else None
    recipe = make_recipe(config, model, encoder, text_encoder, StopRequest())
    corpus = recipe.prepare_corpus(corpus, features)
    evaluator = kind(
        model, corpus, Feed(features, data_mesh()), config.train.batch_size, StopRequest()
    )
    with tempfile.TemporaryDirectory() as scratch, Writer(Folder(scratch), np.inf) as writer:
        trainer = make_trainer(
            config, evaluator, writer, recipe.init_frozen_variables(corpus, features)
        )
        trainer.state = holding(trainer.state, removed)
        trainer.run()
    return evaluator, trainer.state.variables


def holding(state: TrainState, modules: tuple[str, ...]) -> TrainState:
    """An enormous mean squared gradient keeps Adam from ever moving these modules."""

    def hold(path: Any, x: jax.Array) -> jax.Array:
        names = jax.tree_util.keystr(path, simple=True, separator="/").split("/")
        return x + 1e30 if "nu" in names and set(modules) & set(names) else x

    known = {k: x * (k not in modules) for k, x in state.variables.get("pretrained", {}).items()}
    variables = state.variables | ({"pretrained": known} if known else {})
    return state._replace(
        variables=variables, optimizer=jax.tree.map_with_path(hold, state.optimizer)
    )


def score(evaluator: Evaluator, variables: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which answers are right, and the calibrated log loss of those in the vocabulary."""
    val, place = evaluator.corpus.splits["val"], evaluator.corpus.answers.index
    rows, logits = map(np.concatenate, zip(*evaluator.logits(variables, val), strict=True))
    labels = np.array([place(val.examples[row].answers[0]) for row in rows])
    hot = labels[:, None] == np.arange(logits.shape[1])
    temperature = fit_temperature(logits, right := labels == logits.argmax(-1))
    return right, -np.log(probabilities(logits, temperature)[hot])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("without", nargs="+", choices=WITHOUT)
    parser.add_argument("--folds", type=int, default=FOLDS, help="Score only the first few.")
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    config = load_config(arguments.config, dict(each.split("=", 1) for each in arguments.set))
    process.restart_with_settings()
    process.cache_compilations(local_cache(config.cache_dir))
    for name in arguments.without:
        folds = [score(*train_fold(config, i, WITHOUT[name])) for i in range(arguments.folds)]
        right, loss = map(np.concatenate, zip(*folds, strict=True))
        scores = {"accuracy": round(100 * right.mean(), 2), "loss": round(float(loss.mean()), 3)}
        print(json.dumps({"without": name, "questions": len(right), **scores}))


if __name__ == "__main__":
    main()
