"""A user's table, from training to scores that do not flatter."""

import csv
import json
import os
import shutil
import subprocess
import sys

import openpyxl
import pytest
from PIL import Image

import coatt_jax
from coatt_jax.jobs.predict import predict_folder
from coatt_jax.storage import remove_partials
from tests.cli import coatt
from tests.datasets.tables.samples import picture

FLAGS = [
    "--config=custom:lstm_qi",
    *(f"--config.{each}" for each in ("backbone=patches", "model.width=8", "model.hidden=8")),
    *(f"--config.{each}" for each in ("data.train=q.csv", "cache_dir=cache", "train.epochs=3")),
]
LONG = "is it " + "very " * 120


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two of the five test photos are resized copies of training photos."""
    folder = tmp_path_factory.mktemp("own")
    rows = [["Foto", "image", "question", "answer", "split", "type"]]
    for i in range(20):
        picture(i, 128).save(folder / f"bild-ü{i}.png")
        split = "train" if i < 15 else "test"
        rows += [[f"=note{i}", f"bild-ü{i}.png", "Farbe?", "grün", split, "Färbung"]]
    for i in (0, 1):
        Image.open(folder / f"bild-ü{i}.png").resize((96, 96)).save(folder / f"bild-ü{15 + i}.png")
    rows += [["", f"bild-ü{i}.png", f"{LONG}dark", "rot", "train", ""] for i in range(15)]
    with (folder / "q.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    (folder / "run").mkdir()
    (folder / "run/.results.json.0123abcd.partial").touch()
    flags = [*FLAGS, "--workdir=run", "--config.data.val=val.csv"]
    picture("val").save(folder / "val.png")
    (folder / "val.csv").write_text("image,question,answer\nval.png,Farbe?,rot")
    (folder / "log").write_text(coatt(*flags, cwd=folder).stderr, "utf-8")
    return folder


def read(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file)) if path.suffix == ".csv" else json.load(file)


def test_seen_photos_and_the_baseline_are_in_the_scores_the_log_and_the_reports_top(folder):
    scores = read(folder / "run/results.json")["test"]
    assert (scores["seen_images"], scores["questions_new_images"]) == (40, 3)
    assert scores["accuracy_question_only"] == 100 and scores["lead_over_question_only"] <= 0
    top = (folder / "run/report.html").read_text("utf-8").partition("</h1>")[2][:800]
    for text in (top, (folder / "log").read_text("utf-8")):
        assert (
            "40.00% of the test questions are about photos" in text and "only the question" in text
        )
    assert not list(folder.glob("run/.*.partial"))


def test_predictions_keep_the_users_columns_and_can_be_scored(folder):
    rows, scores = read(folder / "run/predictions.csv"), read(folder / "run/results.json")["test"]
    assert list(rows[0])[1:] == [
        "Foto",
        "image",
        "question",
        "answer",
        "split",
        "type",
        "predicted_answer",
        "probability",
        "correct",
        "sure",
        "doubts",
    ]
    assert [row["Foto"] for row in rows] == [f"'=note{i}" for i in range(15, 20)]
    assert 20 * sum(int(row["correct"]) for row in rows) == scores["accuracy"]
    flags = [*FLAGS, "--config.data.val=val.csv", "--predictions=run/predictions.csv"]
    assert json.loads(coatt("score", *flags, cwd=folder).stdout).items() <= scores.items()


def test_eval_scores_every_row_and_knows_the_training_photos(folder):
    flags = ["--model=run", "--table=q.csv", "--image_dir=.", "--config.cache_dir=other"]
    scores = json.loads(coatt("eval", *flags, cwd=folder).stdout)
    assert (scores["questions"], scores["questions_new_images"]) == (35, 3)
    assert scores["accuracy_question_only"] == 100
    assert len(read(folder / "runs/eval-q/predictions.csv")) == 35


def test_a_long_question_is_read_whole(folder, quickstart_run):
    assert "cut to" not in (folder / "log").read_text("utf-8")
    whole = coatt_jax.load(folder / "run").answer(folder / "val.png", f"{LONG}dark")
    assert (whole.words[-1], whole.cut_words, whole.unknown_words) == ("dark", 0, [])
    assert (
        coatt_jax.load(quickstart_run).answer(folder / "val.png", LONG).to_json()["cut_words"] == 96
    )


@pytest.mark.parametrize("output", ["", "out.csv", "out.jsonl"])
def test_a_folder_is_asked_and_a_bad_photo_keeps_its_row(folder, tmp_path, output):
    (tmp_path / "deep").mkdir()
    for name in ("b.PNG", "deep/=c.png", "._b.png"):
        shutil.copy(folder / "val.png", tmp_path / name)
    for name in ("a.jpg", "notes.txt"):
        (tmp_path / name).write_text("no photo")
    path, model = tmp_path / output if output else None, str(folder / "run")
    printed = "".join(predict_folder(model, str(tmp_path), "=Farbe?", {}, path))
    lines = (path.read_text("utf-8-sig") if path else printed).splitlines()
    as_json = output.endswith("jsonl")
    rows = list(map(json.loads, lines) if as_json else csv.DictReader(lines))
    assert [row["image"] for row in rows] == [
        f"{tmp_path}/{n}" for n in ("a.jpg", "b.PNG", "deep/=c.png")
    ]
    assert "a.jpg" in rows[0]["error"] and not rows[0]["answer"] and not rows[1]["error"]
    expected = coatt_jax.load(model).answer(folder / "val.png", "=Farbe?")
    assert (rows[2]["answer"], rows[2]["doubts"]) == (expected.answer, "; ".join(expected.doubts))
    assert rows[1]["question"] == ("=Farbe?" if as_json else "'=Farbe?")


def test_an_ascii_locale_and_a_workbook(folder):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = ["predict", "--model=run", "--config.cache_dir=cache"]
    options = {"cwd": folder, "env": ascii_only, "encoding": "utf-8"}
    said = coatt(*flags, "--image=bild-ü1.png", "--question=Färbe?", **options).stdout
    assert "grün" in said and "Färbe" in said
    assert "bild-ü19.png" in coatt(*flags, "--image_dir=.", "--question=Farbe?", **options).stdout
    coatt(*flags, "--table=q.csv", "--output=out.xlsx", **options)
    assert openpyxl.load_workbook(folder / "out.xlsx").active["C2"].value == "Farbe?"


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d | {"answers": d["answers"][::-1]},
        lambda d: d | {"answers": d["answers"][1:]},
        lambda d: d | {"temperature": 2.0},
        lambda d: {key: d[key] for key in d if key != "sha256"},
        lambda d: [],
    ],
)
def test_an_edited_model_is_refused(folder, tmp_path, edit):
    path = shutil.copytree(folder / "run/model", tmp_path / "model") / "model.json"
    description = read(path)
    path.write_text(json.dumps(description, indent=7).replace("\n", "\r\n"))
    assert coatt_jax.load(path.parent).saved.answers.answers == description["answers"]
    path.write_text(json.dumps(edit(description)))
    with pytest.raises(coatt_jax.UserError, match="^[^\n]*model.json is damaged[^\n]*$"):
        coatt_jax.load(path.parent)


def test_a_killed_writers_file_is_removed_and_a_live_ones_is_not(tmp_path):
    write = (
        "import os, sys, pathlib; from coatt_jax.storage import atomic_file\n"
        "with atomic_file(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", write, tmp_path / "a"], **pipes) as writer:
        writer.stdout.readline()
        remove_partials(tmp_path)
        assert len(os.listdir(tmp_path)) == 1  # noqa: PTH208
        writer.kill()
    remove_partials(tmp_path)
    assert not list(tmp_path.iterdir())
