"""What the release of commit 4955d55 stored still opens, answers and resumes."""

import json
import logging
import shutil
from pathlib import Path

import pytest

import coatt_jax
from tests.released.make_version_2 import train_model


@pytest.fixture
def expected(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("version_2.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def test_a_saved_model_answers_as_it_did(expected):
    model = coatt_jax.load("run/model")
    for photo, before in expected:
        result = model.answer(photo, before["question"]).to_json()
        assert result.pop("answers") == [
            each | {"probability": pytest.approx(each["probability"], abs=1e-4)}
            for each in before.pop("answers")
        ]
        assert result == before
    unknown = model.answer("photos/0.png", "is it drak")
    assert unknown.words[-1] == "drak" and "unsupported words: drak" in unknown.doubts


@pytest.mark.slow
def test_a_run_resumes_on_its_stored_features_and_gains_a_support_index(expected, caplog):
    with caplog.at_level(logging.INFO):
        saved = train_model(3).model.saved
    assert "Resuming from step" in caplog.text and "Extracting" not in caplog.text
    assert saved.abstention.support and not saved.words.verbatim and not saved.encoder.layer_count
