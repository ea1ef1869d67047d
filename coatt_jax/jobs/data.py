"""From a config to its data set."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from coatt_jax.config import pick
from coatt_jax.config.variants import count_folds
from coatt_jax.datasets import Dataset, clevr, coco_qa, daquar, shapes, tfds_folders, vqa
from coatt_jax.datasets.settings import HoldOut, Layout, Origin
from coatt_jax.datasets.tables import dataset as table
from coatt_jax.errors import UserError, listing
from coatt_jax.photos.decoding import check_image
from coatt_jax.photos.survey import for_each

SPLITS = ("train", "val", "test")
Tables = Mapping[str, Any]  # Tables in memory, by split. They replace those that a config names.


def layout(config: ConfigDict) -> Layout:
    return pick(Layout, config.data, cache_dir=config.cache_dir)


def has_folds(config: ConfigDict) -> bool:
    """Whether the model is cross-validated, so that held-out validation rows are trained on."""
    return count_folds(config.model) > 1


def load_dataset(
    config: ConfigDict,
    tables: Tables | None = None,
    *,
    images: bool = True,
    merge_answers: bool = True,
) -> Dataset:
    """Fetches whatever is missing. With `images=False`, no photo is fetched.

    With a cache in a bucket, archives of photos are left in `awaited` for `stored_features`.
    """
    data, columns, named = (
        config.data,
        layout(config),
        {split: config.data[split] for split in SPLITS},
    )
    origin, shares = pick(Origin, data, cache_dir=config.cache_dir), pick(HoldOut, data)
    if tables or data.name == "table":
        given = {split: name for split, name in named.items() if name and data.name == "table"}
        given |= tables or {}
        given = {split: given[split] for split in SPLITS if split in given}
        return table.read(given, columns, shares, images=images, merge_answers=merge_answers)
    match data.name:
        case "coco_qa":
            dataset = coco_qa.read(origin, shares, images=images)
        case "daquar":
            dataset = daquar.read(origin, shares, data.reduced, images=images)
        case "shapes":
            dataset = shapes.read(origin, shares, data.scenes, data.language, images=images)
        case "clevr" if not (data.tfds_name or tfds_folders.find(origin, "clevr")):
            if any(named.values()):
                raise UserError(
                    "Only a prepared TFDS copy of CLEVR takes data.train, .val or .test."
                )
            dataset = clevr.read(origin, shares, images=images)
        case "clevr" | "tfds":
            from coatt_jax.datasets import tfds  # Its library takes seconds to import.

            name = data.tfds_name or ("clevr" if data.name == "clevr" else "")
            dataset = tfds.read(origin, shares, columns, name, named, images=images)
        case _:
            dataset = vqa.read(origin, shares, data.train_on, data.multiple_choice, images=images)
    return _without_bad_photos(dataset) if images and data.skip_bad_rows else dataset


def _without_bad_photos(dataset: Dataset) -> Dataset:
    for archive in dataset.awaited:
        archive.download()
    paths = {example.image for split in SPLITS for example in dataset.splits[split]}
    if not (faults := for_each(check_image, paths, "Checking photos")[1]):
        return dataset
    kept: Any = {s: [e for e in dataset.splits[s] if e.image not in faults] for s in SPLITS}
    note = (
        f"Skipped the questions about {len(faults):,} photos:\n{listing(sorted(faults.values()))}"
    )
    return dataclasses.replace(dataset, **kept, notes=(*dataset.notes, note))
