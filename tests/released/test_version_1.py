"""What the release of commit 1cabe2c stored still opens, answers and resumes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import coatt_jax
from tests.cli import coatt
from tests.released.make_version_1 import KINDS


@pytest.fixture
def expected(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1.tar.xz"), tmp_path, filter="data")
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_answers_as_it_did(expected, tmp_path, kind):
    model = coatt_jax.load(tmp_path / "models" / kind)
    now = model.answer(tmp_path / "photos/0.png", expected["question"]).to_json(attention=True)
    then = expected["answers"][kind]
    assert now["answers"] == [
        each | {"probability": pytest.approx(each["probability"], abs=1e-5)}
        for each in then["answers"]
    ]
    assert (now["words"], now["unknown_words"]) == (then["words"], then["unknown_words"])
    for maps in ("image_attention", "word_attention"):
        assert now[maps].keys() == then[maps].keys()
        for level in then[maps]:
            np.testing.assert_allclose(now[maps][level], then[maps][level], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["alternating", "best"])
def test_a_run_resumes_on_its_own_split_and_its_stored_features(expected, tmp_path, kind):
    run, workdir = expected["runs"][kind], tmp_path / "half" / kind
    for epochs in (3, 4):  # The second time, its record has been written anew.
        flags = [*run["flags"], f"--workdir={workdir}", f"--config.train.epochs={epochs}"]
        log = coatt(*flags, cwd=tmp_path).stderr
        assert "Resuming from step" in log and "Extracting" not in log
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    assert [row["loss"] for row in rows] == pytest.approx(run["losses"], rel=1e-3)
    assert json.loads((workdir / "predictions.json").read_text()) == run["predictions"]


def test_eval_holds_out_the_photos_that_the_model_did(expected, tmp_path):
    flags = expected["runs"]["alternating"]["flags"]
    done = coatt("eval", *flags, "--model=models/alternating", "--workdir=eval", cwd=tmp_path)
    assert "does not record its training photos" in done.stderr
    by_name = coatt(
        "score",
        *flags,
        "--config.data.split_by=name",
        "--predictions=eval/predictions.csv",
        cwd=tmp_path,
    )
    assert json.loads(by_name.stdout)["accuracy"] == json.loads(done.stdout)["accuracy"]


@pytest.mark.parametrize("kind", ["alternating", "best"])
def test_a_shortened_list_of_answers_is_refused(expected, tmp_path, kind):
    path = tmp_path / "models" / kind / "model.json"
    description = json.loads(path.read_text())
    path.write_text(json.dumps(description | {"answers": description["answers"][1:]}))
    with pytest.raises(coatt_jax.UserError, match="model.json is damaged or has been edited"):
        coatt_jax.load(path.parent)
