import pytest

from coatt_jax.config import load_config
from coatt_jax.errors import UserError
from coatt_jax.storage import Folder
from coatt_jax.workdir import record


def settings(**changes):
    return load_config("coco_qa", changes).to_dict()


def test_a_resumed_run_may_change_only_what_leaves_its_training_alone(tmp_path):
    workdir, before = Folder(tmp_path), settings()
    record.require_same_settings(workdir, before, settings(sure_precision="99"))
    with pytest.raises(UserError, match="seed was 0 and is now 1"):
        record.require_same_settings(workdir, before, settings(seed="1"))


def test_a_run_recorded_without_a_key_resumes(tmp_path):
    before = {key: value for key, value in settings().items() if key != "sure_precision"}
    record.require_same_settings(Folder(tmp_path), before, settings(sure_precision="99"))


def test_a_finished_run_is_scored_again_for_another_sure_precision(tmp_path):
    workdir = Folder(tmp_path)
    workdir.write_json(record.NAME, settings())
    workdir.write_json(record.RESULTS, {"test": {}})
    assert record.results(workdir, settings()) == {"test": {}}
    assert record.results(workdir, settings(sure_precision="99")) is None
