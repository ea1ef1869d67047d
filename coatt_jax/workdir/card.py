"""The model card in `model/`: what a model was trained on, its scores and its limits."""

from typing import Any

from coatt_jax.storage import Folder

DATA, TEXT = "card.json", "README.md"


def read(folder: Folder) -> dict[str, Any] | None:
    """`folder` is a `model/` folder or the workdir that holds one. Older models have no card."""
    return next(map(folder.read_json, filter(folder.exists, (f"model/{DATA}", DATA))), None)
