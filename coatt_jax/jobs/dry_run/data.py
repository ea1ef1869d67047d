"""The data that a run would fetch, and how much of it there is."""

from typing import NamedTuple

from ml_collections import ConfigDict

from coatt_jax.config import pick
from coatt_jax.datasets import Dataset, clevr, coco_qa, daquar, tfds_folders, vqa
from coatt_jax.datasets.fetch.folder import DataFolder, PendingSource
from coatt_jax.datasets.inventory import Inventory
from coatt_jax.datasets.settings import HoldOut, Origin
from coatt_jax.datasets.tables import dataset as table
from coatt_jax.jobs.data import SPLITS, layout, load_dataset
from coatt_jax.jobs.prepare import training_corpus
from coatt_jax.metrics import wordnet


class DataCounts(NamedTuple):
    """A vocabulary's count is 0 if it is unknown."""

    train_images: int
    train_val_images: int
    all_images: int
    word_count: int
    answer_count: int


def take_inventory(config: ConfigDict) -> Inventory:
    """The read-only counterpart of `load_dataset`."""
    data = config.data
    origin, shares = pick(Origin, data, cache_dir=config.cache_dir), pick(HoldOut, data)
    match data.name:
        case "table":
            tables = {split: data[split] for split in SPLITS if data[split]}
            return table.take_inventory(tables, layout(config), shares)
        case "coco_qa":
            return coco_qa.take_inventory(origin, shares)
        case "daquar":
            return daquar.take_inventory(origin, shares, data.reduced)
        case "shapes":
            return Inventory(load_dataset(config, images=False), note="The images are generated.")
        case "clevr" if not (data.tfds_name or tfds_folders.find(origin, "clevr")):
            return clevr.take_inventory(origin, shares)
        case "clevr" | "tfds":
            name = data.tfds_name or ("clevr" if data.name == "clevr" else "")
            directory = tfds_folders.locate(origin, name)
            note = (
                f"The records in {directory} are not read. A run copies their images to the cache."
            )
            return Inventory(None, note=note)
        case _:
            return vqa.take_inventory(origin, shares, data.train_on, data.multiple_choice)


def count_data(config: ConfigDict, inventory: Inventory) -> DataCounts | None:
    content = inventory.content
    if content is None:
        return None
    if isinstance(content, Dataset):
        corpus = training_corpus(config, content)
        train, val = (set(corpus.splits[split].images.tolist()) for split in ("train", "val"))
        vocabularies = len(corpus.words), len(corpus.answers)
        return DataCounts(len(train), len(train | val), len(corpus.images), *vocabularies)
    answer_limits = filter(None, (content.answer_count, config.data.max_answers))
    return DataCounts(
        content.train_images - content.estimate_val_images(pick(HoldOut, config.data)),
        content.train_images,
        content.all_images,
        content.word_count,
        min(answer_limits, default=0),
    )


def list_pending_wordnet(config: ConfigDict) -> list[PendingSource]:
    """Without `data.download`, a run leaves WUPS out instead of failing."""
    if not config.data.download or any(path.exists() for path in wordnet.installed()):
        return []
    return DataFolder("", "wordnet", config.cache_dir, True).list_pending([wordnet.SOURCE])
