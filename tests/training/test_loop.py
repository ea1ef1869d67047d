import pytest

from coatt_jax.config import pick
from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.errors import Unavailable
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.models import build
from coatt_jax.pipeline import feed
from coatt_jax.pipeline.sampling import TrainingPlan
from coatt_jax.storage import Folder
from coatt_jax.training.loop import Trainer
from coatt_jax.training.schedule import Duration
from coatt_jax.training.step import Learner
from coatt_jax.workdir.history import HistoryFiles
from coatt_jax.workdir.writer import Writer
from tests.corpora import RandomFeatures, random_corpus
from tests.training.test_step import make_optimizer


def test_a_run_on_resident_features_saves_and_stops_at_an_outage(tmp_path, monkeypatch, caplog):
    def unavailable(*_):
        raise Unavailable("for now")

    monkeypatch.setattr(HistoryFiles, "write", unavailable)
    monkeypatch.setattr(feed, "free_bytes", lambda _: 10**10)
    corpus, config = random_corpus(questions=40, **{"model.name": "lstm_qi"})
    model = build(config.model.to_dict(), len(corpus.words), len(corpus.answers), "float32")
    features = RandomFeatures(len(corpus.images))
    evaluator = Evaluator(model, corpus, feed.Feed(features, data_mesh()), 50, StopRequest())
    learner = Learner(model, make_optimizer(config.train), 0, 1)
    plan = TrainingPlan(corpus.splits["train"], 40, 0, True)
    duration = pick(Duration, config.train, steps_per_epoch=1)
    with Writer(Folder(tmp_path), 0) as writer, caplog.at_level("INFO"):
        trainer = Trainer(learner, plan, duration, evaluator, writer)
        with pytest.raises(Unavailable, match="for now"):
            trainer.run()
    assert "resident in device memory" in caplog.text
    assert trainer.step < 4 and writer.checkpoints.steps()[-1] == trainer.step
