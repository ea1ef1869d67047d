"""CLEVR (Johnson et al., 2017), from the publisher's own files."""

import functools
import json
import logging
from pathlib import Path
from sys import intern
from typing import Any

from coatt_jax.datasets.example import Dataset, Example
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.datasets.inventory import Inventory, PublishedSize
from coatt_jax.datasets.lines import read_text
from coatt_jax.datasets.parsed import Rows, cached_rows, collector_paused
from coatt_jax.datasets.settings import HoldOut, Origin
from coatt_jax.datasets.splits import train_and_val
from coatt_jax.errors import UserError, listing

SITE, ROOT = "https://dl.fbaipublicfiles.com/clevr", "CLEVR_v1.0/"
QUESTIONS = Source(f"{SITE}/CLEVR_v1.0_no_images.zip", 89_363_837, ("questions",), root=ROOT)
# The size and the checksum are those that tensorflow-datasets publishes.
WHOLE = Source(
    f"{SITE}/CLEVR_v1.0.zip",
    19_021_600_724,
    ("images",),
    "5cd61cf1096ed20944df93c9adb31e74d189b8459a94f54ba00090e5c59936d1",
    ROOT,
)
SIZE = PublishedSize(699_989, 70_000, 85_000, answer_count=28)
_COMPARE_INTEGER = ("equal_integer", "less_than", "greater_than")
_log = logging.getLogger(__name__)


def read(origin: Origin, shares: HoldOut, *, images: bool, write_cache: bool = True) -> Dataset:
    folder, questions = _find_questions(origin)
    folder.obtain([questions])
    awaited = folder.obtain_photos([WHOLE]) if images and not origin.image_dir else ()
    photos = Path(origin.image_dir or folder / "images").expanduser().absolute()

    def examples(split: str) -> list[Example]:
        file = folder / "questions" / f"CLEVR_{split}_questions.json"
        if not file.is_file():
            raise UserError(f"{file} is missing. Restore it from {QUESTIONS.url}.")
        parse = functools.partial(_parse, file, origin.encoding)
        rows = cached_rows(origin.cache_dir, [file], parse, write_cache=write_cache)
        inside = photos / split
        return [
            Example(
                position, intern(f"{inside}/{image}"), text, (intern(answer),), type=intern(kind)
            )
            for position, (image, text, answer, kind) in enumerate(rows)
        ]

    with collector_paused():
        train, test = examples("train"), examples("val")
    note = "The test scores are those of CLEVR's validation split: its test split has no answers."
    splits = *train_and_val(train, shares), test
    return Dataset("clevr", "exact", *splits, notes=(note,), awaited=awaited)


def take_inventory(origin: Origin, shares: HoldOut) -> Inventory:
    folder, source = _find_questions(origin)
    questions = folder.list_pending([source])
    images = folder.list_pending([] if origin.image_dir else [WHOLE])
    content = SIZE if questions else read(origin, shares, images=False, write_cache=False)
    # Both may come from the one archive.
    return Inventory(content, tuple({p.source.url: p for p in questions + images}.values()))


def _find_questions(origin: Origin) -> tuple[DataFolder, Source]:
    """The data set's directory, and the source of its questions."""
    folder = DataFolder.of(origin)
    if folder.has(ROOT):
        folder = DataFolder(str(folder / ROOT), origin.name, origin.cache_dir, origin.download)
    has_archive = folder.has(WHOLE.name)
    return folder, WHOLE._replace(contents=QUESTIONS.contents) if has_archive else QUESTIONS


def _parse(file: Path, encoding: str) -> Rows:
    """Each question's image name, text, answer and type."""

    # Entries shrink as they are read: whole, the programs would take gigabytes.
    def hook(entry: dict[str, Any]) -> Any:
        if "function" in entry:
            return intern(str(entry["function"]))
        row = [entry.get(key) for key in ("image_filename", "question", "answer")]
        if not all(isinstance(each, str) and each for each in row):
            return entry
        return [*row, _type(str((entry.get("program") or [""])[-1]))]

    _log.info("Reading %s", file.name)
    try:
        document = json.loads(read_text(file, encoding), object_hook=hook)
    except json.JSONDecodeError as error:
        raise UserError(f"{file} is damaged ({error}). Restore it from {QUESTIONS.url}.") from error
    rows = document.get("questions") if isinstance(document, dict) else None
    if not isinstance(rows, list) or not rows:
        raise UserError(f'{file} holds no list of "questions". Restore it from {QUESTIONS.url}.')
    if problems := [f"entry {i}" for i, row in enumerate(rows, 1) if not isinstance(row, list)]:
        raise UserError(
            f"In {file}, these need text for image_filename, question and answer:\n"
            + listing(problems)
        )
    return rows


def _type(function: str) -> str:
    """The paper's five types, by the last function of a question's program."""
    if function in _COMPARE_INTEGER:
        return "compare_integer"
    if function.startswith("equal_"):
        return "compare_attribute"
    return (
        "query_attribute" if function.startswith("query_") else function * function.isidentifier()
    )
