"""An exported model, run by the example, against `answer`."""

import dataclasses
import runpy
import shutil
import sys

import flax.linen as nn
import jax
import numpy as np
import pytest
import regex

import coatt_jax
from coatt_jax.encoders.encoder import resolve
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.inference.answerer import Answerer
from coatt_jax.inference.export import about
from coatt_jax.jobs.export import export, write
from coatt_jax.models import Reading
from coatt_jax.pipeline.reading import compute_prototypes
from coatt_jax.recipes.grounded.augmentation import fit_text_adapter
from coatt_jax.storage import Folder
from coatt_jax.text import AnswerVocabulary, WordVocabulary, tokenize
from coatt_jax.workdir.saved import SavedModel
from tests import tiny_towers
from tests.cli import ROOT
from tests.datasets.tables.samples import picture

EXAMPLE = ROOT / "examples/exported.py"
TAUGHT = [tokenize(each) for each in ("what colour is the cube", "how many balls are there")]


@pytest.fixture(autouse=True, scope="module")
def quick_compiling():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Runs the example, checks it against `answerer`, and returns its variables."""

    def run(answerer, question):
        picture("a", 50).save(photo := tmp_path / "photo.png")
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "out"), str(photo), question])
        found = runpy.run_path(str(EXAMPLE))
        said = dict(zip(found["about"]["answers"], found["probabilities"], strict=True))
        assert said == pytest.approx(dict(answerer.answer(photo, question, top=99).ranked), 1e-3)
        assert 1e-3 < min(said.values()) < max(said.values()) - 1e-3
        return found

    return run


def untrained(backbone, settings, temperature, **parts):
    """With noise on every weight, since some start at zero and would hide their inputs."""
    saved = SavedModel(
        settings,
        resolve(backbone, image_size=32, precision="float32"),
        WordVocabulary.build(TAUGHT, verbatim="text_encoder" in parts),
        AnswerVocabulary(["red", "two", "yes"]),
        60,
        temperature,
        {},
        **parts,
    )
    inputs = [np.zeros((1, *saved.encoder.shape), np.float32), np.ones((1, 2), np.int32)]
    if saved.text_encoder:
        taught_states = saved.question_encoder.text_encoder.read(TAUGHT)
        prototypes = compute_prototypes(saved.words, TAUGHT, taught_states)
        saved = dataclasses.replace(saved, prototypes=prototypes)
        states = jax.numpy.zeros((1, 2, tiny_towers.WIDTH))
        inputs += [None, None, Reading(states, jax.numpy.full(1, -1))]
    shapes = jax.eval_shape(saved.module.init, jax.random.key(0), *inputs)
    rng = np.random.default_rng(0)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype(x.dtype), shapes)
    if saved.text_encoder:
        adapter = fit_text_adapter(TAUGHT, saved.words, saved.question_encoder.text_encoder.read)
        variables = variables | {"text_adapter": adapter}
    return dataclasses.replace(saved, variables=variables)


def test_a_text_encoder_and_its_stand_in_words_are_in_the_artifact(ask, tmp_path):
    saved = untrained(
        tiny_towers.siglip(tmp_path / "siglip"),
        {"name": "grounded", "width": 8, "members": 2},
        temperature=30.0,
        text_encoder=Checkpoint.find(tiny_towers.bert(tmp_path / "bert")),
    )
    write(saved, Folder(tmp_path), "out")
    question = "What color has the 猫猫 cub balls are there?"
    (read,) = saved.question_encoder.encode_texts([question])
    assert read.ids != saved.words.encode(read.words)
    # Past `max_words`, in two blocks of words, the first of which needs two windows.
    long_question = "Hi! Isn't the cu\u00adbe −5 or HER2-, " + "how many balls " * 20
    ask(answerer := Answerer(saved), long_question)
    found = ask(answerer, question)
    model, pixels, ids = found["model"], found["pixels"][0], found["ids"]
    assert model.platforms == ("cpu", "cuda", "rocm", "tpu")
    two = model.call([np.concatenate([255 - pixels, pixels])], *(x.repeat(2, 0) for x in ids))
    np.testing.assert_allclose(two[1], found["probabilities"], atol=1e-4)
    assert not np.allclose(two[0], two[1], atol=1e-4)


class Own(nn.Module):
    vocabulary: int
    answers: int

    @nn.compact
    def __call__(self, features, tokens, train=False):
        words = (nn.Embed(self.vocabulary, 4)(tokens) * (tokens > 0)[..., None]).sum(1)
        return nn.Dense(self.answers)(words) + nn.Dense(self.answers)(features.mean(1) / 9)


def test_a_module_of_ones_own_on_two_backbones(ask, tmp_path):
    backbone = f"patches+{tiny_towers.siglip(tmp_path / 'siglip')}"
    saved = untrained(backbone, {"name": coatt_jax.models.OWN}, 1.7, own_module=Own)
    write(saved, Folder(tmp_path), "out")
    assert len(ask(Answerer(saved), "How many cubes " * 25)["pixels"]) == 2


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/version_1.tar.xz", tmp_path, filter="data")
    return tmp_path / "models"


@pytest.mark.parametrize("kind", ["parallel", "abc_cnn"])
def test_the_papers_models(ask, released, tmp_path, kind):
    export(str(released / kind), str(tmp_path / "out"))
    ask(coatt_jax.load(released / kind), "What colour is the unheard-of square?")


def test_the_pattern_splits_words_as_the_package_does_and_the_example_does_without_it(released):
    pattern = about(SavedModel.open(Folder(released / "lstm_qi")))["word_pattern"]
    for question in ("is it 2.5 or -5% at 10:30?", "这是什么 cat's", "ที่นี่ 😀 a_b"):
        assert regex.findall(pattern, question) == tokenize(question)
    assert "coatt_jax" not in EXAMPLE.read_text()


@pytest.mark.parametrize(("output", "message"), [("", "is a folder"), ("model.json", "no earlier")])
def test_nothing_but_an_earlier_export_is_replaced(released, output, message):
    with pytest.raises(coatt_jax.UserError, match=message):
        export(str(released / "lstm_qi"), str(released / "lstm_qi" / output))
