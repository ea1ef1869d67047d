"""The frozen variables, the texts' cache and whole runs of the `best` recipe."""

import json

import numpy as np
import pytest

import coatt_jax
from coatt_jax.config import load_config, pick
from coatt_jax.datasets import shapes
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.features import texts
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.prepare import choose_encoder, stored_features, training_corpus
from coatt_jax.models.grounded.pretrained import Pretrained
from coatt_jax.recipes.grounded import pretrained
from coatt_jax.training.schedule import Descent, Duration
from tests import kills
from tests.cli import coatt


def test_a_text_is_embedded_once_unless_its_file_is_damaged(tmp_path, monkeypatch):
    asked = []

    def embed(name, revision, batch, precision):
        asked.extend(batch)
        return np.float32([[len(text), len(revision)] for text in batch])

    def embeddings(*words, revision="1"):
        backbone = Checkpoint("a/b", revision)
        return texts.stored_embeddings(words, backbone, "float32", str(tmp_path), lambda: None)

    monkeypatch.setattr(texts, "embed_texts", embed)
    monkeypatch.setattr(texts.sketch, "sketch_texts", embed)
    assert embeddings("cat", "bunk_bed", "cat").tolist() == [[3, 1], [8, 1], [3, 1]]
    assert embeddings("猫", "cat").tolist() == [[1, 1], [3, 1]]
    assert asked == ["cat", "bunk bed", "猫"]
    assert embeddings("cat", revision="22").tolist() == [[3, 2]]
    for file in tmp_path.glob("texts/*/*"):
        file.write_bytes(file.read_bytes()[:-1] + b"\x7f")
    assert embeddings("cat").tolist() == [[3, 1]]


@pytest.mark.parametrize("steps_per_epoch", [1, 3, 30, 3000])
def test_any_amount_of_data_anneals_to_zero_and_shrinks_the_weights_alike(steps_per_epoch):
    train = load_config("custom").train
    duration = pick(Duration, train, steps_per_epoch=steps_per_epoch)
    steps = duration.last_epoch([]) * steps_per_epoch
    rate, decay = pick(Descent, train).rate_and_decay(duration)
    rates = np.asarray(rate(np.arange(steps + 1)))
    assert steps >= train.anneal_steps and rates[-1] == pytest.approx(0, abs=1e-8)
    whole = train.learning_rate * train.weight_decay * train.anneal_steps / 2
    assert decay * rates.sum() == pytest.approx(whole, rel=0.05)


@pytest.mark.slow
def test_a_run_on_another_backbone_resumes_exactly_and_answers_from_its_folder(tmp_path):
    settings = {
        "backbone": "patches",
        "cache_dir": str(tmp_path / "cache"),
        "data.scenes": "40",
        "model.members": "2",
        "model.text_encoder": "",
        "model.width": "8",
        "train.anneal_steps": "20",
    }
    flags = [
        "--config=quickstart:chinese,best",
        *(f"--config.{k}={v}" for k, v in settings.items()),
    ]
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    log = coatt(*flags, f"--workdir={whole}").stderr
    coatt(*flags, f"--workdir={parts}", "--config.train.epochs=2")
    coatt(*flags, f"--workdir={parts}")
    assert "no meaning" in log and kills.outcome(whole) == kills.outcome(parts)

    losses = [loss for _, loss, _ in kills.outcome(whole)[2]]
    assert len(losses) == 10 and losses[-1] < losses[0]
    example = load_dataset(load_config("quickstart:chinese,best", settings)).test[0]
    answer = coatt_jax.load(whole).answer(example.image, example.question)
    predicted = json.loads((whole / "predictions.json").read_text())[0]
    assert answer.ranked[0].answer == predicted["answer"]
    assert list(answer.image_attention) == ["word", "phrase", "question"]


@pytest.mark.slow
def test_siglips_words_find_their_regions_and_their_answers(tmp_path):
    config = load_config("quickstart:best", {"cache_dir": str(tmp_path), "data.scenes": "10"})
    corpus, encoder = training_corpus(config, load_dataset(config)), choose_encoder(config, "auto")
    features = stored_features(corpus, encoder, config.cache_dir, StopRequest())
    frozen = pretrained.build_pretrained_variables(corpus, features, encoder, config.cache_dir)
    known, train = Pretrained(**frozen["pretrained"]), corpus.splits["train"]

    words = corpus.words.encode(corpus.answers.answers)
    cosines = known.word_meanings[words] @ known.answer_meanings.T
    np.testing.assert_allclose(np.diag(cosines), 1, atol=1e-4)
    assert known.answer_words[:, 0].tolist() == words

    found = []
    for example, tokens, image in zip(train.examples, train.tokens, train.images, strict=True):
        (named,) = set(tokens) & set(words)
        region = (features.read(image)[:196].astype("f4") @ known.word_queries[named]).argmax()
        cell = tuple(int((i + 0.5) / 14 * shapes.GRID) for i in divmod(region, 14))
        found.append(cell == shapes.asked_cell(example))
    assert np.mean(found) > 0.5  # Chance is 1 in 16.
