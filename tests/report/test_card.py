import json
from types import SimpleNamespace

from coatt_jax.datasets import Example
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.metrics import score
from coatt_jax.report.card import describe, write
from coatt_jax.storage import Folder
from coatt_jax.text import AnswerVocabulary
from coatt_jax.workdir import card

ODD = "<b>a|b\n# [c](http://d)"


def test_a_card_keeps_users_text_as_text_and_their_folders_out(tmp_path):
    saved = SimpleNamespace(
        settings={"name": "grounded"},
        encoder=SimpleNamespace(backbones=[Checkpoint(str(tmp_path), "sha256:0")]),
        text_encoder=Checkpoint("some/encoder", "0"),
        answers=AnswerVocabulary(["yes", ODD]),
        max_words=26,
    )
    examples = [Example(0, "a", "?", (each,), type=ODD) for each in ("yes", ODD)]
    results = {"test": score(examples, ["yes"] * 2, "exact")}
    described = describe(ODD, {"data": ODD, "questions": 1200, "photos": 30}, saved, results)
    run = Folder(tmp_path)
    assert card.read(run) is None
    write(run / "model", described)
    assert card.read(run) == card.read(run / "model") == described

    text = (tmp_path / "model/README.md").read_text("utf-8")
    assert text.count(r"\<b\>a\|b \# \[c\](http\://d)") == 4
    assert "1,200 questions about 30 photos" in text and "first 26 words" in text
    assert "| yes/no | 1 | 100.00 | 16.75 to 100.00 |" in text
    assert "some/encoder" in text and str(tmp_path) not in text + json.dumps(described)
