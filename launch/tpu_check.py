"""Finds, with the package itself, what would fail on a TPU. tpu_training.py runs it."""

import json
import logging
import math
import sys
from pathlib import Path
from typing import Any

from huggingface_hub.errors import LocalEntryNotFoundError
from ml_collections import ConfigDict
from tpu_staging import Staging

from coatt_jax.commands.flags import parse
from coatt_jax.config import load_config
from coatt_jax.config.variants import get_text_encoder_name
from coatt_jax.datasets import clevr, coco_qa, daquar, vqa
from coatt_jax.datasets.tables.dataset import check_rows
from coatt_jax.encoders.encoder import resolve
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.errors import Stopped, UserError
from coatt_jax.jobs.data import SPLITS, has_folds, layout, load_dataset
from coatt_jax.jobs.prepare import training_corpus
from coatt_jax.storage import is_remote
from coatt_jax.workdir import record

log = logging.getLogger(__name__)

# Each published set's photos, their size in GB, and that of the largest archive that they come in.
PUBLISHED = {
    "coco_qa": (coco_qa.SIZE.all_images, 20.2, 13.5),
    "vqa_v1": (sum(vqa.IMAGE_COUNTS.values()), 33.4, 13.5),
    "vqa_v2": (sum(vqa.IMAGE_COUNTS.values()), 33.4, 13.5),
    "daquar": (daquar.SIZE.all_images, 0.4, 0.4),
    "clevr": (clevr.SIZE.all_images, 19.0, 19.0),
}
LARGEST_ROW_BYTES = 2 * 196 * 2048  # Of the recipes' backbones.


def check(flags: list[str], staged: str, earlier: Any, dry_run: bool) -> dict[str, Any]:
    """The flags to add, the folders that a host must copy, and the room that it needs."""
    _, given, overrides = parse(["train", *flags])
    if given.dry_run:
        raise UserError(
            "--dry_run would rent a TPU to print its summary. Run `coatt --dry_run` here."
        )
    if given.coordinator:
        raise UserError("The hosts of a TPU find each other. Leave out --coordinator.")
    name, colon, variants = given.config.partition(":")
    config = load_config(f"{Path(name).stem}{colon}{variants}", overrides)
    if record.version_of(earlier) > 1:
        record.require_same_settings(given.workdir, earlier, config.to_dict())
    staging = Staging(Path(staged))
    row_bytes = _towers(config, staging, dry_run)
    read = _own_data if config.data.name == "table" else _published_data
    photos, photos_gb, archive_gb = read(config, staging, dry_run)
    needed_gb = max(staging.bytes / 1e9, photos_gb) + max(photos * row_bytes / 1e9, archive_gb)
    return {
        "flags": [f"--config.{key}={value}" for key, value in staging.settings.items()],
        "copies": staging.copies,
        "needed_gb": math.ceil(needed_gb),
    }


def _towers(config: ConfigDict, staging: Staging, dry_run: bool) -> int:
    """Returns the size of a photo's features."""
    text = get_text_encoder_name(config.model)
    staging.add_towers("backbone", config.backbone)
    staging.add_towers("model.text_encoder", text)
    if dry_run and is_remote(config.backbone + text):
        return LARGEST_ROW_BYTES
    try:
        if text:
            TextEncoder(Checkpoint.find(text), "float32")
        sizes = {"image_size": config.features.image_size, "grid": config.features.grid}
        return 2 * math.prod(
            resolve(
                config.backbone, **sizes, precision="float32", layer_means=has_folds(config)
            ).shape
        )
    except UserError as error:
        if not isinstance(error.__cause__, LocalEntryNotFoundError):
            raise
        log.warning(
            "The Hugging Face hub cannot be reached from here, so the towers are unchecked."
        )
        return LARGEST_ROW_BYTES


def _own_data(config: ConfigDict, staging: Staging, dry_run: bool) -> tuple[int, float, float]:
    tables = {split: config.data[split] for split in SPLITS if config.data[split]}
    if "train" not in tables:
        raise UserError("Name the table to train on with --config.data.train=questions.csv.")
    if not any(map(is_remote, [*tables.values(), config.data.image_dir])):
        training_corpus(config, load_dataset(config))
    elif dry_run:
        log.warning(
            "A dry run reads no bucket, so it neither checks the data nor shows its upload."
        )
        return 0, 0, 0
    else:
        check_rows(tables, layout(config))
    photos, size = staging.add_tables(tables, layout(config))
    return photos, size / 1e9, 0


def _published_data(config: ConfigDict, staging: Staging, _: bool) -> tuple[int, float, float]:
    data = config.data
    name = "tfds" if data.tfds_name else data.name
    photos, photos_gb, archive_gb = PUBLISHED.get(name, (0, 0, 0))
    here = staging.add_folder("data.dir", data.dir)
    if data.dir and not (here or is_remote(data.dir)):
        staging.settings["data.dir"] = ""  # So that downloads go where there is room.
    photos_here = staging.add_folder("data.image_dir", data.image_dir)
    if data.image_dir and not (photos_here or is_remote(data.image_dir)):
        raise UserError(f"--config.data.image_dir={data.image_dir} holds no photos.")
    fetched = name == "shapes" or (data.download and name in PUBLISHED)
    if not (fetched or here or is_remote(data.dir)):
        raise UserError(
            "The TPU cannot download this data set. Name the folder that holds it, here or in a "
            "bucket, with --config.data.dir=..."
        )
    if here and not is_remote(data.image_dir):
        splits = load_dataset(config, images=False).splits.values()
        used = len({example.image for split in splits for example in split})
        if not photos:  # A set of records: its photos are copied out of them.
            return used, 2 * staging.bytes / 1e9, 0
        return used, photos_gb * used / photos, archive_gb * used / photos
    return photos, photos_gb, archive_gb


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        print(json.dumps(check(**json.load(sys.stdin))))
    except (UserError, Stopped, OSError) as refusal:
        print(json.dumps({"refusal": str(refusal)}))
