import base64
import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest

from coatt_jax.datasets import Example
from coatt_jax.inference.evaluation import Predictions
from coatt_jax.inference.label_errors import Suspect, Suspects
from coatt_jax.inference.scored import Scored, TrainingSummary
from coatt_jax.metrics import score
from coatt_jax.metrics.blind import BlindBaseline
from coatt_jax.pipeline.summary import WARNING
from coatt_jax.report import chart, html
from coatt_jax.storage import Folder
from coatt_jax.workdir import card
from tests.report import made_up

ROW = {"step": 9, "epoch": 1, "loss": 2.0, "train_accuracy": 30.0, "val_accuracy": 40.0}


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data} "


@pytest.fixture
def render(tmp_path):
    made_up.noise(0).save(tmp_path / "a.png")

    def render(text="plain", photo="a.png", levels=(), seen=None, held_out=True, **given):
        """`seen` has, for each split, how many of its 40 questions are about a training photo."""
        truth = ["yes"] * 30 + [text] * 10
        said = [text] * 5 + ["yes"] * 35
        path = str(tmp_path / photo)
        examples = [Example(i, path, text, (each,), type=text) for i, each in enumerate(truth)]
        doubts = [["low probability"]] * 8 + [[]] * 32
        found = Predictions(said, np.linspace(0.2, 1, 40), doubts)
        known = {"pictures": list(map(str, range(40))), "blind": BlindBaseline.fit(examples)}

        def scored(seen):
            scores = score(
                examples, said, "exact", seen=np.arange(40) < seen, doubts=doubts, **known
            )
            scores |= {"sure_precision": 90.0, "sure_precision_reached": True}
            credit = (np.array(truth) == said).astype(float)
            return Scored(SimpleNamespace(examples=examples), found, credit, scores)

        def explain(rows, photos):
            return [made_up.answer(text, said[i], levels) for i in rows]

        splits = {name: scored(count) for name, count in (seen or {"val": 0, "test": 0}).items()}
        suspects = Suspects([Suspect(examples[-1], text, 0.9, 0.02)], 300, 500, held_out)
        training = TrainingSummary(suspects=given.pop("suspects", suspects))
        given = {"notes": [text], "training": training} | given
        return Parsed(html.render(text, text, splits, explain, **given))

    return render


@pytest.mark.parametrize("text", ["<script>alert(1)</script>", '="><img src=x>', "{{ 7 * 7 }}"])
def test_users_text_stays_text(render, text):
    page = render(text, levels=made_up.LEVELS)
    assert page.text.count(text) > 2 * html.EXAMPLES_EACH
    assert set(page.tags) == set(render(levels=made_up.LEVELS).tags)
    assert all(link.startswith("data:") for link in page.links)


def test_the_verdict_comes_first_and_then_its_grounds(render):
    page = render("mine")
    top, _, rest = page.text.partition("Test accuracy 62.50% 40 questions.")
    assert "mine Accuracy is 62.50% on 40 test questions (95% interval 46.99 to 75.82)" in top
    assert "only the question, which scores 75.00" in top and "sure of 80.00%" in top
    assert "yes/no 30 83.33 65.96 to 93.14 100.00 open 10 0.00 0.00 to 32.09 0.00" in rest
    assert "mine 40 62.50 46.99 to 75.82 75.00" in rest
    assert "Coverage (%) Precision (%) 10.00 0.00 25.00 0.00 50.00 50.00" in rest
    assert "Expected Answered Questions mine yes 10 yes mine 5" in rest
    assert rest.count(", expected") == html.EXAMPLES_EACH


def test_shared_photos_are_told_of_at_the_top_and_on_their_own_split(render):
    shared = "about photos that were trained on"
    text = render(seen={"val": 0, "test": 30}, notes=[f"{WARNING}val and test share"]).text
    assert f"75.00% of the test questions are {shared}" in text.partition("Test accuracy")[0]
    assert f"75.00% are {shared}. On new photos 0.00% 10 questions" in text
    assert "of the validation questions" not in text and "val and test share" not in text
    text = render(seen={"val": 40, "test": 0}).text
    assert "No test question is about a photo" in text and "On new photos" not in text
    assert f"100.00% of the validation questions are {shared}" in text


def test_suspect_rows_say_who_judged_them(render):
    text = render().text
    assert "A random 300 of the 500 training rows" in text and "by heart" not in text
    assert "Labelled plain (2.0%) Answered plain (90.0%) a.png" in text
    assert "by heart" in render(held_out=False).text


def test_validation_alone_and_a_lost_photo(render):
    text = render(photo="gone.png", seen={"val": 0}, suspects=None).text
    assert "Validation accuracy 62.50%" in text and "The photo can no longer be read" in text
    assert "mislabelled" not in text


def test_curves_of_any_length():
    def drawn(history):
        url = chart.by_epoch(history, "Loss", {"loss": "training"})
        return base64.b64decode(url.partition(",")[2])

    assert b"training" in drawn([ROW])
    assert b"<!-- 4 -->" in drawn(
        [ROW, ROW | {"epoch": 2, "loss": float("nan")}, ROW | {"epoch": 4}]
    )


def test_a_run_reports_its_own_scores(quickstart_run):
    source = (quickstart_run / "report.html").read_text("utf-8")
    scores = json.loads((quickstart_run / "results.json").read_text())["test"]
    assert f"Test accuracy {scores['accuracy']:.2f}%" in Parsed(source).text
    assert "<title>run: " in source and source.count("data:image/svg") == 3
    assert len(source) < 2e6 and not re.search(r"https?://|<script", source)
    found = card.read(Folder(quickstart_run))
    assert (found["name"], found["scores"]["test"]) == ("run", scores)
    assert 0 < found["trained_on"]["photos"] < found["trained_on"]["questions"]
