"""What the page says of its model, and the examples that it offers."""

import base64
import html
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from PIL import Image

from coatt_jax.config import load_config
from coatt_jax.datasets import shapes
from coatt_jax.errors import UserError
from coatt_jax.jobs import serve as job
from coatt_jax.jobs.data import load_dataset
from coatt_jax.serving.about import About, Sample
from tests.datasets.sources import make_config
from tests.report import made_up

ANSWERS = [f"<i>{number}" for number in range(30)]
MODEL = SimpleNamespace(saved=SimpleNamespace(answers=SimpleNamespace(answers=ANSWERS)))
PLAIN = {"questions": 3017, "accuracy": 67.81}
FULL = PLAIN | {
    "accuracy_interval": [66.1, 69.6],
    "accuracy_question_only": 24.4,
    "coverage": 41.2,
    "accuracy_when_sure": 90.3,
    "seen_images": 12.5,
    "accuracy_new_images": 61.0,
}


def card(**scores):
    return {"name": "<b>run", "trained_on": {"questions": 4747, "photos": 3900}, "scores": scores}


@pytest.mark.parametrize(
    ("about", "expected"),
    [
        (About(), ["one of 30 answers", "commonest: <i>0 <i>1", "<i>9 No scores"]),
        (About("For <u>cats", card()), ["For <u>cats", "<b>run", "4,747 questions", "No scores"]),
        (About(card=card(val=PLAIN)), ["67.81% right on 3,017 validation", "may flatter"]),
        (
            About(card=card(val=PLAIN, test=FULL)),
            [
                "3,017 test",
                "66.10 to 69.60",
                "24.40% by",
                "90.30% right when sure (41.20%",
                "61.00%",
            ],
        ),
        (
            About(card=card(test=PLAIN | {"coverage": 0.0, "accuracy_when_sure": None})),
            ["sure of none"],
        ),
    ],
)
def test_the_page_says_what_is_known_of_its_model(serving, about, expected):
    with serving(MODEL, about) as server:
        page = requests.get(server.url, timeout=60).text
    text = " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())
    assert [words for words in expected if words not in text] == []


def test_an_examples_file_stays_on_the_server(serving):
    exif = Image.Exif()
    exif[0x013B] = "A private name"
    file = made_up.encoded(made_up.noise(0), "JPEG", exif=exif, comment="A private note")
    with serving(MODEL, About(samples=[Sample(file, "what?")])) as server:
        page = requests.get(server.url, timeout=60).text
        [key] = re.findall(r'data-example="(\w+)"', page)
        page += requests.post(f"{server.url}/page/preview", {"example": key}, timeout=60).text
    pictures = [base64.b64decode(each) for each in re.findall(r'base64,([^"]+)', page)]
    assert len(pictures) == 2 and not any(b"private" in each for each in pictures)


def test_examples_take_a_tables_photos_in_turn(tmp_path, monkeypatch):
    offered = []
    monkeypatch.setattr(job.Answerer, "open", lambda _: MODEL)
    monkeypatch.setattr(job.demo, "serve", lambda _, about, **__: offered.append(about.samples))
    photos = {name: made_up.encoded(made_up.noise(ord(name))) for name in "ab"}
    for name, content in photos.items():
        (tmp_path / f"{name}.png").write_bytes(content)
    table = tmp_path / "examples.csv"
    rows = [f"{name}.png,{name}{number}" for name in "ab" for number in range(5)]
    table.write_text("\n".join(["image,question", *rows]))
    config = load_config("custom", {"cache_dir": str(tmp_path)})

    for examples in (str(table), ""):
        job.serve(str(tmp_path), examples, "", config, "127.0.0.1", 0)
    assert offered == [[(photos[name], f"{name}{n}") for n in range(3) for name in "ab"], []]
    table.write_text("image,question\na.png,what?\nlost.png,what?")
    with pytest.raises(UserError, match="examples.csv, line 3: no photo 'lost.png'"):
        job.serve(str(tmp_path), str(table), "", config, "127.0.0.1", 0)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_model_of_the_generated_scenes_is_offered_new_ones(tmp_path, language):
    train = load_dataset(make_config(tmp_path, "shapes", scenes=20, language=language)).train
    answers = {example.answers[0] for example in train}
    photos, questions = zip(*shapes.samples(answers, 3), strict=True)
    assert len(set(photos) - {Path(example.image).read_bytes() for example in train}) == 3
    assert {question.isascii() for question in questions} == {language == "en"}
    assert shapes.samples({*answers, "cat"}, 3) == []
