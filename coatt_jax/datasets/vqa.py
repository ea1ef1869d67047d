"""VQA v1 (Antol et al., 2015) and v2 (Goyal et al., 2017): which official files make each split."""

import dataclasses
from pathlib import Path
from sys import intern
from typing import Any

from coatt_jax.datasets import vqa_files
from coatt_jax.datasets.coco import Photos
from coatt_jax.datasets.example import Dataset, Example
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.datasets.inventory import Inventory, PublishedSize
from coatt_jax.datasets.parsed import Rows, cached_rows, collector_paused
from coatt_jax.datasets.settings import HoldOut, Origin
from coatt_jax.datasets.splits import train_and_val
from coatt_jax.errors import UserError

SITE = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
_PARTS = {"train": "train2014", "val": "val2014", "test-dev": "test2015", "test": "test2015"}
_PREFIXES = {"vqa_v1": "", "vqa_v2": "v2_"}
# The archives' rough sizes in MB: questions, then annotations.
_MEGABYTES = {
    "vqa_v1": {"train": (22, 12), "val": (11, 6), "test": (27,)},
    "vqa_v2": {"train": (7, 22), "val": (4, 11), "test": (9,)},
}
_QUESTION_COUNTS = {
    "vqa_v1": {"train": 248_349, "val": 121_512},
    "vqa_v2": {"train": 443_757, "val": 214_354},
}
IMAGE_COUNTS = {"train2014": 82_783, "val2014": 40_504, "test2015": 81_434}


def read(
    origin: Origin,
    shares: HoldOut,
    train_on: str,
    multiple_choice: bool,
    *,
    images: bool,
    write_cache: bool = True,
) -> Dataset:
    folder, photos = DataFolder.of(origin), Photos(origin)
    names = _file_names(origin.name, multiple_choice)
    folder.obtain(_sources(origin.name, names, folder))
    splits = [split for split in _PARTS if folder.has(names[split][0])]
    notes = []
    if images and splits[2:] and not photos.available("test2015"):
        splits = splits[:2]
        notes.append(
            "The photos of test2015/ are missing, so the test splits get no results files."
        )
    elif "test" not in splits:
        notes.append(
            f"The evaluation server wants results for the whole test set, even for a test-dev "
            f"score. To get them, put {names['test'][0]} in {folder.path}."
        )
    with collector_paused():
        files = {split: [folder / name for name in names[split]] for split in splits}
        rows = {split: _rows(origin, files[split], write_cache) for split in splits}
    awaited = photos.obtain(list(dict.fromkeys(map(_PARTS.__getitem__, splits)))) if images else ()
    with collector_paused():
        examples = {split: _examples(rows.pop(split), photos, _PARTS[split]) for split in splits}
    train, test = examples.pop("train"), examples.pop("val")
    if "test" in examples:  # That name is taken by the split that is scored.
        examples["test2015"] = examples.pop("test")
    if train_on == "train+val":
        train, test = train + test, []
        notes.append(
            "The official validation split is trained on, so there is no test score. Send the "
            "test results to the evaluation server, or use --config.data.train_on=train."
        )
    train, val = train_and_val(train, shares)
    return Dataset(
        origin.name, "vqa", train, val, test, examples, notes=tuple(notes), awaited=awaited
    )


def take_inventory(
    origin: Origin, shares: HoldOut, train_on: str, multiple_choice: bool
) -> Inventory:
    folder, photos = DataFolder.of(origin), Photos(origin)
    names = _file_names(origin.name, multiple_choice)
    questions = folder.list_pending(_sources(origin.name, names, folder))
    pending_files = {name for each in questions for name in each.source.contents}
    parts = [
        part
        for part in IMAGE_COUNTS
        if any(
            names[split][0] in pending_files or folder.has(names[split][0])
            for split in _PARTS
            if _PARTS[split] == part
        )
        and (part != "test2015" or photos.available(part))
    ]
    pending = (*questions, *photos.list_pending(parts))
    if not questions:
        dataset = read(origin, shares, train_on, multiple_choice, images=False, write_cache=False)
        unanswered = dataset.unanswered if "test2015" in parts else {}
        return Inventory(dataclasses.replace(dataset, unanswered=unanswered), pending)
    trained = train_on.split("+")
    size = PublishedSize(
        sum(_QUESTION_COUNTS[origin.name][split] for split in trained),
        sum(IMAGE_COUNTS[_PARTS[split]] for split in trained),
        sum(IMAGE_COUNTS[part] for part in parts),
    )
    return Inventory(size, pending)


def _file_names(version: str, multiple_choice: bool) -> dict[str, list[str]]:
    """Each split's questions and, unless it is a test split, its annotations."""
    if multiple_choice and version != "vqa_v1":
        raise UserError(
            "Only VQA v1 has multiple-choice questions. Use --config=vqa_v1, or "
            "--config.data.multiple_choice=False."
        )
    prefix, task = _PREFIXES[version], "MultipleChoice" if multiple_choice else "OpenEnded"
    return {
        split: [f"{prefix}{task}_mscoco_{split}{part[-4:]}_questions.json"]
        + ([] if part == "test2015" else [f"{prefix}mscoco_{part}_annotations.json"])
        for split, part in _PARTS.items()
    }


def _sources(version: str, names: dict[str, list[str]], folder: DataFolder) -> list[Source]:
    """The archives to obtain. A folder that has the answered splits needs no test questions."""
    test, *answered = (
        Source(f"{SITE}/{_PREFIXES[version]}{kind}_{split.title()}_mscoco.zip", mb * 10**6, (name,))
        for split in ("test", "train", "val")
        for kind, mb, name in zip(
            ("Questions", "Annotations"), _MEGABYTES[version][split], names[split], strict=False
        )
    )
    if not folder.absent(answered) and not folder.has(test.name):
        return answered
    # First, so that an interrupted download never leaves the answered splits alone.
    return [test._replace(contents=(*test.contents, *names["test-dev"])), *answered]


def _rows(origin: Origin, files: list[Path], write_cache: bool) -> Rows:
    def parse() -> Rows:
        return vqa_files.parse(files, origin.encoding)

    return cached_rows(
        origin.cache_dir, files, parse, options=[origin.encoding], write_cache=write_cache
    )


def _examples(rows: Rows, photos: Photos, part: str) -> list[Example]:
    paths = photos.paths(part, [row[1] for row in rows])
    return [
        Example._make(
            (number, path, question, _shared(answers), *_shared(labels), _shared(choices), None)
        )
        for path, (number, _, question, choices, answers, *labels) in zip(paths, rows, strict=True)
    ]


def _shared(texts: list[str]) -> tuple[Any, ...]:
    return tuple(map(intern, texts))
