"""A user's tables as a data set: their rows, their photos and their splits."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from coatt_jax.datasets.example import Dataset, Example
from coatt_jax.datasets.inventory import Inventory
from coatt_jax.datasets.settings import HoldOut, Layout
from coatt_jax.datasets.splits import held_images
from coatt_jax.datasets.tables.answers import meaning_of_lists, with_one_spelling
from coatt_jax.datasets.tables.buckets import Copies
from coatt_jax.datasets.tables.embedded import EmbeddedPhotos
from coatt_jax.datasets.tables.files import TableSource, in_bucket, path_of
from coatt_jax.datasets.tables.located import locate, read_all
from coatt_jax.datasets.tables.photos import identities
from coatt_jax.datasets.tables.rows import Problems, Row
from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.photos.decoding import check_image
from coatt_jax.photos.survey import Photo, for_each, survey

_log = logging.getLogger(__name__)


def read(
    tables: Mapping[str, TableSource],
    layout: Layout,
    shares: HoldOut,
    *,
    images: bool = True,
    merge_answers: bool = True,
) -> Dataset:
    """The splits of `tables`, which are keyed by train, val and test. A lone test table is whole.

    Without `images`, photos need to exist only if they decide which rows are the test split.
    """
    if not {"train", "test"} & tables.keys():
        raise UserError("Name your table of questions with --config.data.train=questions.csv.")
    problems, missing = Problems(), Problems()
    rows = read_all(tables, layout, problems, missing)
    tested = any(row.split == "test" and row.example.answers for row in rows)
    by_content = shares.split_by == "content"
    photos, faults = survey((row.example.image for row in rows), layout.cache_dir)
    # With photos at hand, `score` skips the rows that training skipped, so as to get its split.
    if images or (by_content and not tested) or (layout.skip_bad_rows and photos):
        if not images and not photos:
            raise UserError(
                "The test rows are chosen by what their photos show, and none was found. Set "
                "--config.data.image_dir=..., or name the test rows with --config.data.test=..."
            )
        rows = _usable(rows, missing, faults, problems)
    rows = [row for row in rows if _has_answer(row, tested, problems)]
    notes = problems.settle(layout.skip_bad_rows, usable=bool(rows))
    return _build_dataset(tables, rows, photos, notes, layout, shares, merge_answers)


def take_inventory(tables: Mapping[str, TableSource], layout: Layout, shares: HoldOut) -> Inventory:
    """Opens no image, so the splits are by name and only approximate those of `read`."""
    if "train" not in tables:
        raise UserError("Name your table of questions with --config.data.train=questions.csv.")
    if any(map(in_bucket, [*tables.values(), layout.image_dir])):
        return Inventory(None, note="The table or its images are in a bucket, which is not read.")
    embedded = EmbeddedPhotos(layout.cache_dir, write_cache=False)
    dataset = _build_dataset(tables, check_rows(tables, layout, embedded), {}, [], layout, shares)
    note = "No image was opened, so the split is an estimate and unreadable images are not found."
    return Inventory(dataset, embedded_bytes=sum(embedded.unwritten.values()), note=note)


def _build_dataset(
    tables: Mapping[str, TableSource],
    rows: list[Row],
    photos: dict[str, Photo],
    notes: list[str],
    layout: Layout,
    shares: HoldOut,
    merge_answers: bool = True,
) -> Dataset:
    """Splits the usable `rows`: by content if `photos` has all their images, or else by name."""
    tested = any(row.split == "test" and row.example.answers for row in rows)
    own_val = any(row.split == "val" for row in rows)
    by_content = shares.split_by == "content"
    scoring = meaning_of_lists(rows, layout.answer_lists)

    if by_content and all(row.example.image in photos for row in rows):
        names = {r.photo: photos[r.example.image].picture for r in rows if r.split == "train"}
    else:
        named = identities(row.photo for row in rows if row.split == "train")
        names = {photo: digest(each.encode(), 64) for photo, each in named.items()}
    if not tested and (unanswered := sum(row.split == "test" for row in rows)):
        if "train" not in tables:
            raise UserError(f"{rows[0].place.table} has no answers to score. Use `coatt predict`.")
        rows = [row._replace(split="unanswered") if row.split == "test" else row for row in rows]
        notes.append(
            f"The {unanswered:,} test questions have no answers. They get predictions, and the "
            "test score comes from photos held out of training."
        )
    if "train" in tables:
        if not any(row.split == "train" for row in rows):
            raise UserError(f"{rows[0].place.table} has no usable row whose split is train.")
        rows = _hold_out(rows, names, "test", shares.test_fraction, None, by_content)
        rows = _hold_out(
            rows, names, "val", shares.val_fraction, shares.max_val_questions, by_content
        )

    rows = with_one_spelling(rows, merge_answers)
    train, val, test, extra = (
        _numbered([row for row in rows if row.split == name], name, notes)
        for name in ("train", "val", "test", "unanswered")
    )
    name = (path_of(tables.get("train", tables.get("test"))) or Path("table")).name
    others = {"unanswered": extra} if extra else {}
    return Dataset(
        name, scoring, train, val, test, others, notes=tuple(notes), own_val=own_val, photos=photos
    )


def read_questions(table: TableSource, layout: Layout) -> list[Example]:
    """Every row of one table, in order, with or without answers."""
    problems, missing = Problems(), Problems()
    rows = read_all({"unanswered": table}, layout, problems, missing)
    faults = for_each(check_image, {row.example.image for row in rows}, "Checking photos")[1]
    rows = _usable(rows, missing, faults, problems)
    notes = problems.settle(layout.skip_bad_rows, usable=bool(rows))
    examples = _numbered(rows, "table's", notes)
    for note in notes:
        _log.warning(note)
    return examples


def check_rows(
    tables: Mapping[str, TableSource], layout: Layout, embedded: EmbeddedPhotos | None = None
) -> list[Row]:
    """Refuses all that `read` would without opening a photo, and copies none from a bucket."""
    problems = Problems()
    rows = locate(tables, layout, problems, problems, Copies(layout.cache_dir), embedded)
    tested = any(row.split == "test" and row.example.answers for row in rows)
    rows = [row for row in rows if _has_answer(row, tested, problems)]
    bad = {place for place, _ in problems.found}
    rows = [row for row in rows if row.place not in bad]
    problems.settle(layout.skip_bad_rows, usable=bool(rows))
    meaning_of_lists(rows, layout.answer_lists)
    return rows


def _usable(
    rows: list[Row], missing: Problems, faults: Mapping[str, str], problems: Problems
) -> list[Row]:
    """The rows whose photos can be read. The others join `problems`."""
    problems.found |= missing.found
    lost = {place for place, _ in missing.found}
    for row in rows:
        if row.example.image in faults and row.place not in lost:
            problems.add(row.place, faults[row.example.image])
    return [row for row in rows if row.example.image not in faults]


def _has_answer(row: Row, tested: bool, problems: Problems) -> bool:
    """A row needs an answer, unless it is a test row and none of those has one."""
    if not (fine := bool(row.example.answers) or (row.split == "test" and not tested)):
        problems.add(row.place, "there is no answer")
    return fine


def _hold_out(
    rows: list[Row],
    names: Mapping[str, str],
    split: str,
    fraction: float,
    cap: int | None,
    steady: bool,
) -> list[Row]:
    """Moves some photos' training rows to `split`, unless that has rows of its own."""
    if any(row.split == split for row in rows):
        return rows
    photos = (names[row.photo] for row in rows if row.split == "train")
    held = held_images(photos, fraction, split, cap, steady)
    return [
        row._replace(split=split) if row.split == "train" and names[row.photo] in held else row
        for row in rows
    ]


def _numbered(rows: list[Row], name: str, notes: list[str]) -> list[Example]:
    """The examples, with the table's ids if those are distinct integers, or else positions."""
    ids: dict[int, None] = {}
    for row in rows:
        match = re.fullmatch(r"(-?[0-9]{1,18})(?:\.0)?", row.id or "")
        if not match or int(match[1]) in ids:
            if row.id is not None:
                cause = "is used twice" if match else "is no integer"
                notes.append(
                    f"{row.place}: question_id {row.id[:40]!r} {cause}, so the "
                    f"{name} questions are numbered from 0 instead."
                )
            ids = dict.fromkeys(range(len(rows)))
            break
        ids[int(match[1])] = None
    return [row.example._replace(id=id) for row, id in zip(rows, ids, strict=True)]
