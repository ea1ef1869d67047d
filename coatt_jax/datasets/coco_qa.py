"""COCO-QA (Ren, Kiros and Zemel, 2015): four parallel text files for each split."""

from pathlib import Path

from coatt_jax.datasets.coco import Photos
from coatt_jax.datasets.example import Dataset, Example
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.datasets.inventory import Inventory, PublishedSize
from coatt_jax.datasets.lines import read_lines
from coatt_jax.datasets.settings import HoldOut, Origin
from coatt_jax.datasets.splits import train_and_val
from coatt_jax.errors import UserError, listing

SOURCE = Source(
    "http://www.cs.toronto.edu/~mren/imageqa/data/cocoqa/cocoqa-2015-05-17.zip",
    1_859_880,
    ("train", "test"),
    "d873c798701dd6b6ab7631da49a01e18b551c4ecf9482bc3f98218c72646c8df",
)
SIZE = PublishedSize(78_736, 46_293, 69_172, word_count=9_444, answer_count=430)
_PARTS = ("train2014", "val2014")
_FILES = ("img_ids.txt", "questions.txt", "answers.txt", "types.txt")
_TYPES = {"0": "object", "1": "number", "2": "color", "3": "location"}


def read(origin: Origin, shares: HoldOut, *, images: bool) -> Dataset:
    folder, photos = DataFolder.of(origin), Photos(origin)
    folder.obtain([SOURCE])
    train, test = (_columns(folder / split, origin.encoding) for split in ("train", "test"))
    awaited = photos.obtain(_PARTS) if images else ()
    return Dataset(
        "coco_qa",
        "exact",
        *train_and_val(_examples(train, photos, "train2014"), shares),
        _examples(test, photos, "val2014"),
        wups=True,
        awaited=awaited,
    )


def take_inventory(origin: Origin, shares: HoldOut) -> Inventory:
    questions = DataFolder.of(origin).list_pending([SOURCE])
    pending = (*questions, *Photos(origin).list_pending(_PARTS))
    return Inventory(SIZE if questions else read(origin, shares, images=False), pending, wups=True)


def _columns(folder: Path, encoding: str) -> list[list[str]]:
    columns = [read_lines(folder / name, encoding) for name in _FILES]
    if len(set(map(len, columns))) > 1 or not columns[0]:
        counts = [f"{name}: {len(c):,} lines" for name, c in zip(_FILES, columns, strict=True)]
        raise UserError(
            f"The files in {folder} must each have one line for every question. "
            f"Restore them from {SOURCE.name}.\n{listing(counts)}"
        )
    rules = [
        (str.isdecimal, "an image's number"),
        (bool, "a question"),
        (bool, "an answer"),
        (_TYPES.__contains__, "a type from 0 to 3"),
    ]
    problems = [
        f"{name}, line {number}: {line!r} is not {wanted}"
        for name, column, (is_valid, wanted) in zip(_FILES, columns, rules, strict=True)
        for number, line in enumerate(column, 1)
        if not is_valid(line)
    ]
    if problems:
        raise UserError(f"Correct these lines in {folder}:\n{listing(problems)}")
    return columns


def _examples(columns: list[list[str]], photos: Photos, part: str) -> list[Example]:
    image_ids, *rest = columns
    rows = zip(photos.paths(part, [int(i) for i in image_ids]), *rest, strict=True)
    return [
        Example(position, image, question, (answer,), type=_TYPES[kind])
        for position, (image, question, answer, kind) in enumerate(rows)
    ]
