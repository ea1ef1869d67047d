"""Writes a model as a `jax.export` artifact, which runs without this package."""

import logging
import os

from coatt_jax.errors import UserError
from coatt_jax.inference.export import about, exported
from coatt_jax.models import ModuleFactory
from coatt_jax.storage import Folder, readable
from coatt_jax.workdir.saved import SavedModel

ABOUT = ".about.json"
_log = logging.getLogger(__name__)


def export(model: str, output: str, module: ModuleFactory | None = None) -> None:
    """A model that was trained with a `module` needs it here, and the artifact does not."""
    parent, slash, name = os.fspath(output).rpartition("/")
    folder = Folder(parent + slash or ".")
    if not name or (folder.local and (folder.local / name).is_dir()):
        raise UserError(f"--output={output} is a folder. Name a file, such as model.jaxexport.")
    # Whatever has a description beside it, or is empty, is an export or can be spared.
    if folder.exists(name) and not folder.exists(name + ABOUT):
        with folder.open(name) as file:
            if file.read(1):
                raise UserError(f"{output} exists, and is no earlier export. Name another file.")
    write(SavedModel.open(Folder(model), module), folder, name)


def write(saved: SavedModel, folder: Folder, name: str) -> None:
    content = exported(saved).serialize()
    folder.write(name, memoryview(content))
    folder.write_json(name + ABOUT, about(saved), indent=None)
    _log.info(
        "Wrote %s/%s (%s), and %s beside it", folder, name, readable(len(content)), name + ABOUT
    )
