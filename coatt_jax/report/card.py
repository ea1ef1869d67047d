"""Writes the model card. Like all of `model/`, it holds no photo, question or local path."""

from typing import Any

from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.metrics import verdict
from coatt_jax.report import groups, markup
from coatt_jax.storage import Folder
from coatt_jax.workdir.card import DATA, TEXT
from coatt_jax.workdir.saved import SavedModel

COMMONEST = 10


def describe(
    name: str, trained_on: dict[str, Any], saved: SavedModel, results: dict[str, Any]
) -> dict[str, Any]:
    """The content of `card.json`."""
    towers = [*saved.encoder.backbones, *filter(None, [saved.text_encoder])]
    return {
        "name": name,
        "model": saved.settings["name"],
        "towers": list(map(_public_name, towers)),
        "trained_on": trained_on,
        "answers": len(saved.answers),
        "commonest_answers": saved.answers.answers[:COMMONEST],
        "scores": results,
        "limits": [
            f"It chooses among {len(saved.answers):,} answers from training, or among choices "
            "that you offer. It writes no text of its own.",
            f"It reads the first {saved.max_words} words of a question.",
            "Its scores hold for photos and questions like those it was tested on. It answers "
            "others too, so check `sure` and `doubts`. A sure answer can still be wrong.",
            "It learns the mistakes and biases of its training answers. It has not been tested "
            "for fairness, or for decisions about health or safety.",
        ],
    }


def write(folder: Folder, card: dict[str, Any]) -> None:
    text = markup.fill("report_card.md", **card, verdict=verdict, tables=groups.tables)
    folder.write(TEXT, text.encode())
    folder.write_json(DATA, card)


def _public_name(tower: Checkpoint) -> str:
    return "a copy of a local folder" if tower.is_folder else tower.name
