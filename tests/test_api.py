"""Training and evaluation from Python."""

import io
import json
import subprocess
import sys

import flax.linen as nn
import numpy as np
import optax
import pandas as pd
import pytest
from PIL import Image

import coatt_jax
from tests.datasets.tables.samples import picture

SETTINGS = {"backbone": "patches", "model": {"width": 8, "hidden": 8}, "train.epochs": 2}
ROWS = [
    {"image": picture(i), "question": f"Is it {i % 2}?", "answer": ["no", "yes"][i % 2], "row": i}
    for i in range(24)
]

IN_A_THREAD = """
import concurrent.futures, logging, os, signal, sys
import jax
import coatt_jax
from tests.test_api import ROWS, SETTINGS

def state():
    loggers = logging.getLogger(), logging.getLogger("coatt_jax")
    signals = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    logs = [(log.level, log.propagate, [*log.handlers]) for log in loggers]
    return logs, signals, jax.config.jax_compilation_cache_dir, sorted(os.environ.items())

def work():
    settings = SETTINGS | {"cache_dir": sys.argv[1]}
    workdir = sys.argv[1] + "/run"
    run = coatt_jax.train(ROWS, workdir=workdir, config="custom:lstm_qi", settings=settings)
    return coatt_jax.evaluate(run.model, ROWS, settings=settings)["questions"]

before = state()
assert concurrent.futures.ThreadPoolExecutor().submit(work).result() == 24
for old, new in zip(before, state()):
    assert old == new, [each for each in new if each not in old]
"""


def test_it_works_in_a_thread_and_leaves_the_process_alone(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", IN_A_THREAD, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0 and not done.stdout, done.stderr


class Tiny(nn.Module):
    words: int
    answers: int

    @nn.compact
    def __call__(self, features, tokens, train):
        return nn.Embed(self.words, self.answers)(tokens).sum(1)


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    usual = {"workdir": folder / "run", "module": Tiny, "optimizer": optax.sgd(1.0)}
    usual |= {"config": "custom:parallel", "settings": SETTINGS | {"cache_dir": folder}}
    table = pd.DataFrame(ROWS[:16])
    return lambda **changes: coatt_jax.train(table, test=ROWS[12:], **usual | changes)


@pytest.fixture(scope="module")
def run(train):
    return train()


def test_a_run_gives_its_results_and_its_model(run, tmp_path):
    with open(f"{run.workdir}/results.json") as file:  # noqa: PTH123
        assert run.results == json.load(file)
    assert run.results["test"]["accuracy"] == 100 and run.results["test"]["seen_images"] > 0
    arrays = [row | {"image": np.asarray(row["image"])} for row in ROWS[12:]]
    again = coatt_jax.evaluate(
        run.model, arrays, workdir=tmp_path, settings={"cache_dir": tmp_path}
    )
    assert again == run.results["test"]
    assert pd.read_csv(tmp_path / "predictions.csv")["row"].tolist() == list(range(12, 24))


def test_an_answer_is_one_line_and_in_a_notebook_a_picture(run):
    answer = run.model.answer(ROWS[1]["image"], "Is it 1?")
    assert repr(answer).startswith("Answer('yes', probability=") and len(repr(answer)) < 80
    assert Image.open(io.BytesIO(answer._repr_png_())).width > 300


def test_another_module_or_optimizer_does_not_resume_or_load(run, train):
    with pytest.raises(coatt_jax.UserError, match="train.optimizer was 'own'"):
        train(optimizer=None)
    with pytest.raises(coatt_jax.UserError, match="another module or optimizer"):
        train(optimizer=optax.adam(0.1))
    with pytest.raises(coatt_jax.UserError, match="your own module"):
        coatt_jax.load(run.workdir)


def test_a_hugging_face_dataset_in_memory_and_saved(run, tmp_path):
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_list(ROWS[12:]).class_encode_column("answer")
    table.save_to_disk(tmp_path / "saved")
    for given in (
        table.select(range(11, -1, -1)),
        tmp_path / "saved",
        datasets.DatasetDict(test=table),
    ):
        scores = coatt_jax.evaluate(run.model, given, settings={"cache_dir": tmp_path})
        assert (scores["questions"], scores["accuracy"]) == (12, 100)
        assert scores["seen_images"] == run.results["test"]["seen_images"]


def test_the_documented_names_of_backbones_and_features():
    from coatt_jax.vision.backbones.siglip_embeddings import embed_texts, head_weights
    from coatt_jax.vision.encoder import Encoder, resolve
    from coatt_jax.vision.extract import extract
    from coatt_jax.vision.images import load_image

    encoder = Encoder(resolve("patches", precision="float32"))
    assert encoder.encode([encoder.pixels(load_image(picture(0)))]).shape == (1, 16, 768)
    assert all(map(callable, (embed_texts, head_weights, extract)))
