"""Whole runs on real files, with the weightless backbone."""

import json

import pytest

from tests.cli import TINY, coatt

SMALL = ["--config.backbone=patches", "--config.model.width=8", "--config.model.hidden=8"]


@pytest.mark.slow
def test_vqa_scores_validation_and_writes_results_for_the_server(real_data, tmp_path):
    folder = real_data / "vqa_v2_subset"
    flags = [f"--config.data.dir={folder}", f"--config.cache_dir={tmp_path}/cache", *SMALL]
    coatt("--config=vqa_v2:lstm_qi", f"--workdir={tmp_path}", "--config.train.epochs=1", *flags)
    scores = json.loads((tmp_path / "results.json").read_text())["test"]
    assert scores["questions"] == 250 and set(scores["by_type"]) == {"yes/no", "number", "other"}
    asked = json.loads((folder / "v2_OpenEnded_mscoco_test2015_questions.json").read_text())
    sent = json.loads((tmp_path / "predictions_test2015.json").read_text())
    assert [e["question_id"] for e in sent] == [e["question_id"] for e in asked["questions"]]


def test_the_summary_warns_that_two_files_share_images(real_data, tmp_path):
    summary = coatt(
        "prepare",
        "--config=custom",
        f"--config.data.train={real_data}/daquar_csv/data_train.csv",
        f"--config.data.test={real_data}/daquar_csv/data_eval.csv",
        f"--config.data.image_dir={real_data}/daquar/nyu_depth_images",
        f"--config.cache_dir={tmp_path}",
        "--config.backbone=patches",
    ).stdout
    assert "Warning: train and test share" in summary and "can reach" in summary


@pytest.mark.slow
def test_a_table_runs_each_seed_once_and_says_that_the_data_is_not_the_papers(tmp_path):
    flags = [*TINY, "--config.backbone=patches", "--config.train.epochs=1", "--rows=coco_qa"]
    flags += ["--seeds=1", f"--workdir={tmp_path}", f"--config.cache_dir={tmp_path}/cache"]
    first, again = coatt("table", *flags), coatt("table", *flags)
    assert (first.stderr.count("Training on"), first.stderr.count("Extracting")) == (3, 1)
    assert "Training on" not in again.stderr and again.stdout == first.stdout
    scores = json.loads(next(tmp_path.glob("*parallel*/seed0/results.json")).read_text())["test"]
    assert f"{scores['accuracy']:.1f} (63.3)" in first.stdout
    assert "not the paper's full data set" in first.stdout
