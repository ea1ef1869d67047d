"""Whole runs of the `best` recipe, on tiny towers."""

import dataclasses
import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

import coatt_jax
from coatt_jax.inference.answerer import Answerer
from tests import kills, tiny_towers
from tests.cli import coatt
from tests.datasets.tables.samples import picture

# A photo's code is arbitrary, so that only remembering it can help.
CODES = np.random.default_rng(0).choice(["a1", "b2", "c3", "d4"], 60)
# A random text encoder knows no synonyms, so wordings are alike only if they share most words.
ASKED = ["which code has it got", "which code has it now", "what code has it", "which code has it"]


def rows(photos, questions):
    found = [
        {"image": picture(i, 32), "question": q, "answer": CODES[i]}
        for i in photos
        for q in questions
    ]
    return found + [
        {"image": picture(i, 32), "question": "is part zx90 there", "answer": "yes"} for i in photos
    ]


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    folder = tmp_path_factory.mktemp("best")
    settings = {"backbone": tiny_towers.siglip(folder / "siglip"), "cache_dir": folder / "cache"}
    settings |= {"model.text_encoder": tiny_towers.bert(folder / "bert"), "model.width": 8}
    settings |= {"model.members": 2, "train.anneal_steps": 20, "precision": "float32"}
    tables = rows(range(60), ASKED[:3]), None, rows(range(60), ASKED[3:])

    def train_variant(name, variant="best", **overrides):
        kept = {k: v for k, v in settings.items() if variant == "best" or k != "model.members"}
        return coatt_jax.train(
            *tables, workdir=folder / name, config=f"custom:{variant}", settings=kept | overrides
        )

    return train_variant


@pytest.fixture(scope="module")
def run(train):
    return train("run")


def test_it_remembers_its_photos_and_validation_does_not(run, tmp_path):
    val, test = run.results["val"], run.results["test"]
    assert (test["seen_images"], val["seen_images"]) == (100, 0)  # Every row was trained on.
    assert test["lead_over_question_only_interval"][0] > 0 and val["accuracy"] < 70
    saved = run.model.saved
    members = {name: saved.variables[name] for name in ("params", "pretrained", "text_adapter")}
    forgetful = Answerer(dataclasses.replace(saved, variables=members, abstention=None))
    without = coatt_jax.evaluate(
        forgetful, rows(range(60), ASKED[3:]), settings={"cache_dir": tmp_path}
    )
    assert test["accuracy"] > without["accuracy"]


def test_a_moved_model_answers_as_evaluation_did(run, tmp_path):
    moved = coatt_jax.load(shutil.copytree(f"{run.workdir}/model", tmp_path / "moved"))
    assert str(tmp_path) in moved.saved.text_encoder.name
    asked = rows(range(60), ASKED[3:])
    assert (
        coatt_jax.evaluate(moved, asked, workdir=tmp_path, settings={"cache_dir": tmp_path})
        == run.results["test"]
    )
    said = json.loads((tmp_path / "predictions.json").read_text())
    together = moved.answer_all([(row["image"], row["question"]) for row in asked])
    assert [each.answer for each in together] == [each["answer"] for each in said]
    alone = moved.answer(asked[0]["image"], asked[0]["question"])
    assert alone.probability == pytest.approx(together[0].probability, abs=1e-3)


def test_choices_are_ranked_whether_or_not_they_were_trained_on(run):
    photo, question = picture(0, 32), ASKED[0]
    free = dict(run.model.answer(photo, question).ranked)
    known = dict(run.model.answer(photo, question, ["A1.", "b2", "a1"]).ranked)
    assert known == pytest.approx(
        {k: free[k.lower()[:2]] / (free["a1"] + free["b2"]) for k in ("A1.", "b2")}
    )
    mixed = dict(run.model.answer(photo, question, ["a1", "b2", *"uvwxyz"]).ranked)
    assert len(mixed) == 8 and sum(mixed.values()) == pytest.approx(1) and mixed["u"] != mixed["v"]
    assert mixed["a1"] / mixed["b2"] == pytest.approx(free["a1"] / free["b2"], rel=1e-3)
    for bad in ("a1", [], ["a1", " "], ["x"] * 101):
        with pytest.raises(coatt_jax.UserError, match="choice"):
            run.model.answer(photo, question, bad)


def test_it_doubts_a_strange_photo_and_keeps_no_question(run):
    own, white = (
        run.model.answer(x, ASKED[0]) for x in (picture(0, 32), np.full((32, 32, 3), 255, "u1"))
    )
    assert "unfamiliar photo" not in own.doubts
    assert "unfamiliar photo" in white.doubts and not white.sure
    for path in Path(run.workdir, "model").glob("*.*"):
        assert ASKED[0].encode() not in path.read_bytes()


def test_only_a_supported_question_is_sure(run):
    photo, question = picture(0, 32), "is part zx90 there"
    assert run.model.answer(photo, question).sure
    assert run.model.answer(photo, question, ["yes", "a1"]).sure
    for opposite, word in (("is part zx90 not there", "not"), ("is part zx90- there", "-")):
        result = run.model.answer(photo, opposite)
        assert word in result.words and f"unsupported words: {word}" in result.doubts
    for choices in (["a1"], ["a1", "b2"], ["liver"]):
        assert "low probability" in run.model.answer(photo, question, choices).doubts


def test_the_report_has_the_leaderboard(run):
    report = Path(run.workdir, "report.html").read_text()
    for text in ("Leaderboard", "Known photos", "Co-attention", "Kernel ridge", "Question only"):
        assert text in report


def test_fast_shares_the_feature_store_takes_no_step_and_can_be_repeated(run, train, caplog):
    with caplog.at_level(logging.INFO):
        fast = train("fast", "fast")
    assert "Extracting" not in caplog.text and "Out-of-fold accuracy on known" in caplog.text
    assert not Path(fast.workdir, "checkpoints").exists()
    assert fast.results["test"]["lead_over_question_only_interval"][0] > 0
    assert fast.results["val"]["accuracy"] < 70  # Its photos are new, and their codes arbitrary.
    results = fast.model.answer_all((picture(i, 32), ASKED[3]) for i in range(60))
    predictions = json.loads(Path(fast.workdir, "predictions.json").read_text())
    assert [each.answer for each in results] == [each["answer"] for each in predictions[:60]]
    assert fast.model.answer(picture(0, 32), "is part zx90 there").sure
    assert train("fast", "fast").results == fast.results


def test_the_evidence_follows_the_question_and_the_choices(run):
    maps = [
        run.model.answer(picture(0, 32), question, choices).evidence
        for question, choices in [
            (ASKED[0], None),
            ("is part zx90 there", None),
            (ASKED[0], ["u", "v"]),
        ]
    ]
    assert [each.sum() for each in maps] == pytest.approx([1] * 3)
    assert not np.allclose(maps[0], maps[1]) and not np.allclose(maps[0], maps[2])


@pytest.mark.slow
def test_choices_on_the_command_line(run, tmp_path):
    picture(0, 32).save(tmp_path / "a.png")
    flags = [f"--model={run.workdir}", f"--image={tmp_path}/a.png", "--question=what code?"]
    said = json.loads(coatt("predict", *flags, '--choices=a1,"new, odd"').stdout)["answers"]
    assert {each["answer"] for each in said} == {"a1", "new, odd"}


@pytest.mark.slow
def test_it_resumes_to_the_same_bits(run, train, tmp_path):
    train("parts", **{"train.epochs": 2})
    assert kills.outcome(Path(train("parts").workdir)) == kills.outcome(Path(run.workdir))
