"""Any prepared tensorflow-datasets set of images, questions and answers."""

from pathlib import Path
from sys import intern

from tqdm import tqdm

from coatt_jax.datasets.example import Dataset, Example, Scoring
from coatt_jax.datasets.fetch.archives import MORE_ROOM
from coatt_jax.datasets.fetch.folder import locked
from coatt_jax.datasets.parsed import Rows, cached_rows, collector_paused
from coatt_jax.datasets.settings import HoldOut, Layout, Origin
from coatt_jax.datasets.splits import hold_out, train_and_val
from coatt_jax.datasets.tfds_folders import locate
from coatt_jax.datasets.tfds_records import Records
from coatt_jax.errors import UserError, listing
from coatt_jax.hashes import digest
from coatt_jax.storage import atomic_file, local_cache, remove_partials, require_space


def read(
    origin: Origin,
    shares: HoldOut,
    layout: Layout,
    name: str,
    asked: dict[str, str],
    *,
    images: bool,
) -> Dataset:
    """`asked` names the set's split for each of train, val and test, or leaves the choice open."""
    records = Records(locate(origin, name), layout)
    notes: list[str] = []

    def examples(split: str) -> list[Example]:
        with collector_paused():
            found, problems = _examples(records, split, origin.cache_dir, images)
        if problems and not layout.skip_bad_rows:
            raise UserError(
                f"The split {split!r} of {records.folder} has unusable questions. Name another "
                f"split, or skip them with --config.data.skip_bad_rows=True:\n{listing(problems)}"
            )
        if problems:
            notes.append(f"Skipped {len(problems):,} unusable questions in the split {split!r}.")
        return found

    train_split = asked["train"] or "train"
    unused = [name for name in records.splits if name not in (train_split, asked["val"])]
    candidates = (name for name in ("test", "validation", "val") if name in unused)
    test_split = asked["test"] or next(filter(records.is_answered, candidates), "")
    named = [split for split in (train_split, asked["val"], test_split) if split]
    if len(set(named)) < len(named):
        raise UserError("--config.data.train, .val and .test must name different splits.")
    train = examples(train_split)
    if test_split:
        test = examples(test_split)
        if test_split != "test":
            notes.append(f"The test scores are those of the split {test_split!r}.")
    else:
        train, held = hold_out(train, shares.test_fraction, salt="test")
        test = [example._replace(id=position) for position, example in enumerate(held)]
        notes.append("No other split has answers, so the test split is held out of training.")
    train, val = (train, examples(asked["val"])) if asked["val"] else train_and_val(train, shares)
    scoring: Scoring = "votes" if records.has_votes else "exact"
    return Dataset(
        records.name, scoring, train, val, test, notes=tuple(notes), own_val=bool(asked["val"])
    )


def _examples(
    records: Records, split: str, cache_dir: str, images: bool
) -> tuple[list[Example], list[str]]:
    """The split's usable examples, and what is wrong with the others."""
    photos = local_cache(cache_dir).absolute() / "data" / "tfds_images" / records.name
    fields = (records.image, records.question, records.answer, records.type)

    def parse() -> Rows:
        if not images:
            return _rows(records, split, None)
        with locked(photos):
            remove_partials(photos)
            written = sum(path.stat().st_size for path in photos.iterdir())
            require_space(photos, records.size(split) - written, "Copying the images", MORE_ROOM)
            return _rows(records, split, photos)

    rows = cached_rows(
        cache_dir,
        sorted(records.folder.glob("*.array_record*")),
        parse,
        options=[split, *(field.name for field in fields if field)],
        usable=lambda rows: not images or all((photos / name).exists() for name, _ in rows),
    )
    examples: list[Example] = []
    problems = []
    for number, (name, questions) in enumerate(rows):
        image = f"{photos}/{name}"
        for question, answers, kind in questions:
            if question and answers:
                votes = tuple(map(intern, answers))
                examples.append(Example(len(examples), image, question, votes, type=kind))
            else:
                problems.append(f"record {number}: no {'answer' if question else 'question'}")
    return examples, problems


def _rows(records: Records, split: str, photos: Path | None) -> Rows:
    """Each record's image name and questions. Images that `photos` lacks are written there.

    An image is named after its content, so records that repeat one share a file and a split.
    """
    rows = []
    progress = tqdm(records.read(split), f"Reading {split}", records.count(split), delay=1)
    for number, record in enumerate(progress):
        try:
            (content,), questions = records.image.values(record), records.questions(record)
        except ValueError as error:
            raise UserError(
                f"Record {number} in the split {split!r} of {records.folder} does not pair one "
                f"image with questions and answers in UTF-8 ({error}). "
                "Check the --config.data.*_column keys."
            ) from error
        name = digest(content)
        if photos and not (photos / name).exists():
            with atomic_file(photos / name, durable=False) as file:
                file.write(content)
        rows.append([name, questions])
    return rows
