import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import coatt_jax
from coatt_jax.config import load_config
from coatt_jax.datasets.shapes import GRID, asked_cell
from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.encoders.encoder import Encoder
from coatt_jax.features.extract import extract
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.jobs.data import load_dataset
from coatt_jax.pipeline.corpus import encode
from coatt_jax.pipeline.feed import Feed
from tests.cli import coatt


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def scenes(quickstart_config):
    return load_dataset(quickstart_config)


@pytest.fixture(scope="module")
def model(quickstart_run):
    return coatt_jax.load(quickstart_run / "model")


def landing_margin(model, examples):
    """How much more often the strongest region is the object asked about than it is for a map
    that is blind to the question: the mean of the same model's maps for that scene."""
    answers = model.answer_all([(e.image, e.question) for e in examples])
    maps = np.array([sum(answer.image_attention.values()).ravel() for answer in answers])
    scenes = np.array([e.image for e in examples])
    blind = np.array([maps[scenes == scene].mean(0) for scene in scenes])
    asked = [np.ravel_multi_index(asked_cell(e), (GRID, GRID)) for e in examples]
    return np.mean(maps.argmax(1) == asked) - np.mean(blind.argmax(1) == asked)


def test_it_learns_from_the_images(quickstart_run, scenes):
    scores = read(quickstart_run / "results.json")["test"]
    assert scores["accuracy"] >= 90 and scores["accuracy_shuffled_images"] <= 50
    assert scores["questions"] == len(read(quickstart_run / "predictions.json")) == len(scenes.test)
    assert not {e.image for e in scenes.test} & {e.image for e in scenes.train + scenes.val}
    assert len(list(quickstart_run.glob("events.out.tfevents.*"))) == 1
    assert (quickstart_run / "report.html").stat().st_size > 10_000


def test_attention_follows_the_question(model, scenes):
    assert landing_margin(model, scenes.test[:400]) > 0.25


def train(variant, quickstart_config, workdir, seed=0):
    flags = [f"--config.cache_dir={quickstart_config.cache_dir}", f"--config.seed={seed}"]
    coatt(f"--config=quickstart:{variant}", f"--workdir={workdir}", *flags)
    return read(workdir / "results.json")["test"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "seed", "accuracy", "margin"),
    [
        ("parallel", 1, 90, 0.25),
        ("chinese", 2, 90, 0.25),
        ("abc_cnn", 0, 80, 0.15),
        ("abc_cnn", 1, 80, 0.15),
    ],
)
def test_it_does_for_other_seeds_models_and_languages(
    quickstart_config, tmp_path, variant, seed, accuracy, margin
):
    scores = train(variant, quickstart_config, tmp_path, seed)
    assert scores["accuracy"] >= accuracy and scores["accuracy_shuffled_images"] <= 50
    config = load_config(f"quickstart:{variant}", {"cache_dir": quickstart_config.cache_dir})
    found = landing_margin(coatt_jax.load(tmp_path), load_dataset(config).test[:400])
    assert found > margin


def test_raw_photos_give_the_probabilities_of_evaluation(model, scenes, quickstart_config):
    saved, examples = model.saved, scenes.test[:60]
    corpus = encode(scenes, {"test": examples}, saved.words, saved.answers, saved.max_words)
    feed = Feed(extract(corpus.images, saved.encoder, quickstart_config.cache_dir), data_mesh())
    evaluator = Evaluator(saved.module, corpus, feed, 64, StopRequest())
    expected = evaluator.predict(saved.variables, corpus.splits["test"])
    rounding = 0.03 if saved.encoder.precision == "bfloat16" else 1e-5
    together = model.answer_all([(e.image, e.question) for e in examples])
    for found in (together, [model.answer(e.image, e.question) for e in examples]):
        np.testing.assert_allclose(
            [a.probability for a in found], expected.confidence, atol=rounding
        )


def test_an_image_asked_about_twice_is_encoded_once(quickstart_run, scenes, monkeypatch):
    calls, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given: calls.append(1) or encode(*given))
    model, image = coatt_jax.load(quickstart_run), scenes.test[0].image
    model.answer(image, "What shape is red?")
    model.answer_all([(image, "What shape is blue?"), (Image.open(image), "What shape is green?")])
    assert len(calls) == 1


def test_a_moved_model_answers_as_python_does(quickstart_run, model, scenes, tmp_path):
    moved = shutil.copytree(quickstart_run / "model", tmp_path / "moved")
    image, question = scenes.test[0].image, "What colour is the ring?"
    flags = [f"--model={moved}", f"--image={image}", f"--question={question}"]
    done = coatt(
        "predict", *flags, f"--plot={tmp_path}/a.png", env={"XDG_CACHE_HOME": str(tmp_path)}
    )
    assert json.loads(done.stdout) == model.answer(image, question).to_json()
    assert "never seen these words: colour" in done.stderr
    assert Image.open(tmp_path / "a.png").width > 500

    (moved / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(coatt_jax.UserError, match="damaged"):
        coatt_jax.load(moved)


def test_a_table_is_answered_in_order_and_stays_text(quickstart_run, model, scenes, tmp_path):
    rows = [(scenes.test[i].image, f"={scenes.test[i].question}") for i in (0, 50, 1)]
    with (tmp_path / "ask.csv").open("w") as file:
        csv.writer(file).writerows([("Image", "Question"), *rows])
    done = coatt("predict", f"--model={quickstart_run}/model", f"--table={tmp_path}/ask.csv")
    found = list(csv.DictReader(done.stdout.splitlines()))
    assert [row["question"] for row in found] == [f"'{question}" for _, question in rows]
    assert [row["answer"] for row in found] == [model.answer(*row).answer for row in rows]


def test_eval_and_score_repeat_the_runs_scores(quickstart_run, quickstart_config, tmp_path):
    config = ["--config=quickstart", f"--config.cache_dir={quickstart_config.cache_dir}"]
    expected = read(quickstart_run / "results.json")["test"]
    coatt("eval", *config, f"--model={quickstart_run}/model", f"--workdir={tmp_path}")
    assert read(tmp_path / "results.json") == {"test": expected}
    done = coatt("score", *config, f"--predictions={tmp_path}/predictions.json")
    assert json.loads(done.stdout).items() <= expected.items()
