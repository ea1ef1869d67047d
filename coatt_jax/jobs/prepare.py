"""The data and feature steps, which training and evaluation also take."""

import logging

import jax
from ml_collections import ConfigDict

from coatt_jax.config.variants import get_text_encoder_name
from coatt_jax.datasets import Dataset
from coatt_jax.devices import hosts
from coatt_jax.devices.precision import choose_precision
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.encoders.encoder import EncoderSpec, resolve
from coatt_jax.errors import UserError
from coatt_jax.features.extract import Team, extract, identify
from coatt_jax.features.reader import Features
from coatt_jax.features.store import Store
from coatt_jax.jobs.data import has_folds, load_dataset
from coatt_jax.pipeline.corpus import Corpus, index
from coatt_jax.pipeline.summary import describe

_log = logging.getLogger(__name__)


def prepare(config: ConfigDict, stop: StopRequest) -> list[str]:
    """Returns a summary of the data."""
    encoder = choose_encoder(config, config.precision)
    corpus = training_corpus(config, load_dataset(config))
    with stop.deferred():
        return describe(corpus, stored_features(corpus, encoder, config.cache_dir, stop).keys)


def choose_encoder(config: ConfigDict, precision: str, layer_means: bool = True) -> EncoderSpec:
    """The leader pins the weights' revision and the precision for all hosts.

    `layer_means` applies only to a model with a kernel regression.
    """
    layer_means = layer_means and has_folds(config)

    def choose() -> dict:
        sizes = {"image_size": config.features.image_size, "grid": config.features.grid}
        chosen = choose_precision(precision)
        spec = resolve(config.backbone, **sizes, precision=chosen, layer_means=layer_means)
        return spec.to_json()

    return EncoderSpec.from_json(hosts.from_leader(choose))


def training_corpus(config: ConfigDict, dataset: Dataset, verbatim: bool = True) -> Corpus:
    """`verbatim` applies only to a model with a text encoder."""
    verbatim = verbatim and bool(get_text_encoder_name(config.model))
    if not dataset.train:
        raise UserError("Name the table to train on with --config.data.train=questions.csv.")
    limits = config.data.max_words, config.data.max_answers
    return index(dataset, *limits, config.train.soft_targets, verbatim)


def stored_features(
    corpus: Corpus, encoder: EncoderSpec, cache_dir: str, stop: StopRequest
) -> Features:
    team = Team(jax.process_index(), jax.process_count(), hosts.from_each)
    known: dict[str, str] = {}

    def fetch() -> None:
        with stop.at_once():  # A download resumes from any point.
            known.update(_fetch_unless_stored(corpus, encoder, cache_dir))

    hosts.from_each(fetch)
    paths = corpus.images
    keys = identify(paths, cache_dir, known, team, lambda: stop.arrived)

    def note_keys() -> None:
        for archive in corpus.dataset.awaited:
            archive.note_keys(dict(zip(paths, keys, strict=True)))

    hosts.from_leader(note_keys)
    return extract(paths, encoder, cache_dir, keys=keys, team=team, stopping=lambda: stop.arrived)


def _fetch_unless_stored(corpus: Corpus, encoder: EncoderSpec, cache_dir: str) -> dict[str, str]:
    """Downloads each awaited archive that has a photo to extract. Gives the others' keys."""
    known: dict[str, str] = {}
    for archive in corpus.dataset.awaited:
        keys = archive.noted_keys(corpus.images)
        stored = Store(cache_dir, encoder.fingerprint, encoder.shape).locate(list(keys.values()))
        if all(keys.get(path) in stored for path in archive.members(corpus.images)):
            _log.info(
                "%s is not downloaded: no photo in it is left to extract", archive.source.name
            )
            known |= keys
        else:
            archive.download()
    return known
