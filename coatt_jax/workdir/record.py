"""`config.json`: what a run was started with, and what a resumed run must share with it."""

from collections.abc import Mapping
from typing import Any

from coatt_jax.config import flatten
from coatt_jax.config.variants import VARIANTS
from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.errors import UserError, listing
from coatt_jax.storage import Folder

NAME, RESULTS = "config.json", "results.json"
# These may change between a stop and its resumption. The data and the towers are compared by
# their content, so they too may move.
FREE = (
    "backbone",
    "cache_dir",
    "data.",
    "device",
    "features.placement",
    "model.text_encoder",
    "sure_precision",
    "train.calibrate",
    "train.epochs",
    "train.patience",
    "train.save_seconds",
)

# A run keeps the rules by which it first read its data. Those of version 1 split a table by its
# photos' names, took any list of answers for votes, and told `Yes.` from `yes`. Those of version 2
# give a text encoder the papers' tokens, and store no layer means.
VERSION = 3

Record = dict[str, Any]


def version_of(record: Record | None) -> int:
    return VERSION if record is None else record["resolved"].get("version", 1)


def kept_settings(record: Record, settings: Record) -> dict[str, Any]:
    """The settings under which a run of version 1 goes on as it began."""
    before, now = flatten(record), flatten(settings)
    recipe = {
        key: before[key]
        for key in ("backbone", "model.members")
        if now[key] == VARIANTS["best"][key]
    }
    return recipe | {
        "model.text_encoder": "",
        "data.split_by": "name",
        "data.answer_lists": "votes",
        "data.max_words": before["data.max_words"],
    }


def read(workdir: Folder) -> Record | None:
    """The record of the run to resume, or None if the workdir holds no training yet."""
    record = workdir.read_json(NAME) if workdir.exists(NAME) else None
    if record is not None and "resolved" not in record:
        raise UserError(f"{workdir}/{NAME} is not from coatt_jax. Choose another --workdir.")
    if record and record["model"]["name"] == "kernel_ridge":  # It has no checkpoints.
        return record if workdir.exists("model/model.json") else None
    if not any(name.endswith("/manifest.json") for name in (workdir / "checkpoints").sizes()):
        if workdir.exists("model/model.json"):
            raise UserError(
                f"{workdir} holds a trained model and no checkpoint to resume from. "
                "Choose another --workdir, or move its model/ folder away."
            )
        return None
    if record is None:
        raise UserError(f"{workdir} has checkpoints but no {NAME}. Choose another --workdir.")
    return record


def write(workdir: Folder, settings: Record, encoder: EncoderSpec, **resolved: Any) -> None:
    """Scores from before are withdrawn, so that `results.json` always means a finished run."""
    workdir.remove(RESULTS)
    resolved["encoder"] = encoder.to_json()
    workdir.write_json(NAME, {**settings, "precision": encoder.precision, "resolved": resolved})


def results(workdir: Folder, settings: Record) -> Record | None:
    """The scores of a run that finished under these very settings."""
    if not workdir.exists(RESULTS):
        return None
    before, now = flatten(workdir.read_json(NAME)), flatten(settings)
    same = all(before.get(key, now[key]) == now[key] for key in now.keys() - {"precision"})
    return workdir.read_json(RESULTS) if same else None


def require_same_settings(workdir: Folder, record: Record | None, settings: Record) -> None:
    if record is None:
        return
    before, now = flatten(record), flatten(settings)
    if now["precision"] == "auto":
        now["precision"] = before["precision"]
    changes = [
        f"{key} was {before[key]!r} and is now {value!r}"
        for key, value in now.items()
        if not key.startswith(FREE) and before.get(key, value) != value
    ]
    _refuse(workdir, changes)


def require_same_data(workdir: Folder, record: Record | None, digests: Mapping[str, str]) -> None:
    before = record["resolved"]["digests"] if record else digests
    _refuse(
        workdir,
        [f"the {name} differs" for name in digests if digests[name] != before.get(name, "")],
    )


def _refuse(workdir: Folder, changes: list[str]) -> None:
    if changes:
        raise UserError(
            f"{workdir} holds a different run, so it cannot be resumed:\n{listing(changes)}\n"
            "Undo the change, or choose another --workdir."
        )
