"""DAQUAR (Malinowski and Fritz, 2014): lines that alternate between question and answer."""

import re
from pathlib import Path

from coatt_jax.datasets.example import Dataset, Example
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.datasets.inventory import Inventory, PublishedSize
from coatt_jax.datasets.lines import read_lines
from coatt_jax.datasets.settings import HoldOut, Origin
from coatt_jax.datasets.splits import train_and_val
from coatt_jax.errors import UserError, listing

SITE = "https://datasets.d2.mpi-inf.mpg.de/mateusz14visual-turing"
_FULL = {"qa.894.raw.train.txt": 423_888, "qa.894.raw.test.txt": 351_402}
# The reduced set comes from a public copy, which its checksums hold to the known text.
_COPY = "https://raw.githubusercontent.com/jayantk/lsp/master/data/daquar/reduced"
_REDUCED = [
    Source(
        f"{_COPY}/qa.37.raw.train.txt",
        227_850,
        sha256="111a83d1cfd8d530682337ccb5fbfb9528bec999c05b4c1e5c50e9cc7d12d765",
    ),
    Source(
        f"{_COPY}/qa.37.raw.reduced.test.txt",
        17_715,
        sha256="631be2d1be007af6dac9619ace0bdde1ba0c447f6ce4f9e459eaa71c00de1235",
    ),
]
_PHOTOS = "nyu_depth_images"
SIZE = PublishedSize(6_795, 794, 1_447, word_count=825, answer_count=489)
REDUCED_SIZE = PublishedSize(3_876, 781, 806, word_count=661, answer_count=66)

# "in the image3", "of this image3", a bare "image3", and one question's "in th eimage3".
_IMAGE_PHRASE = re.compile(r"\s*\b(?:(?:in|of|on) )?(?:the |this |th e)?(image\d+)")


def read(origin: Origin, shares: HoldOut, reduced: bool, *, images: bool) -> Dataset:
    folder = DataFolder.of(origin)
    texts, archives = _get_sources(origin, reduced)
    folder.obtain(texts + archives if images else texts)
    photos = Path(origin.image_dir or folder / _PHOTOS).expanduser().absolute()
    train, test = (_examples(folder / text.name, origin.encoding) for text in texts)
    # The split is made before the file types are known, so that JPEG and PNG copies share it.
    splits = [*train_and_val(train, shares), test]
    found = {path.stem: str(path) for path in sorted(photos.glob("image*.*")) if _is_photo(path)}
    suffix = Path(next(iter(found.values()), "image.png")).suffix
    train, val, test = (
        [e._replace(image=found.get(e.image, f"{photos}/{e.image}{suffix}")) for e in split]
        for split in splits
    )
    return Dataset("daquar", "set", train, val, test, wups=True)


def take_inventory(origin: Origin, shares: HoldOut, reduced: bool) -> Inventory:
    questions, images = map(DataFolder.of(origin).list_pending, _get_sources(origin, reduced))
    size = REDUCED_SIZE if reduced else SIZE
    content = size if questions else read(origin, shares, reduced, images=False)
    return Inventory(content, (*questions, *images), wups=True)


def _get_sources(origin: Origin, reduced: bool) -> tuple[list[Source], list[Source]]:
    """Those of the questions, and those of the images."""
    full = [Source(f"{SITE}/{name}", size) for name, size in _FULL.items()]
    archive = Source(f"{SITE}/{_PHOTOS}.tar", 430_000_000, (_PHOTOS,))
    return _REDUCED if reduced else full, [] if origin.image_dir else [archive]


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".jpg", ".jpeg")


def _examples(path: Path, encoding: str) -> list[Example]:
    """The file's examples, each with its image's bare name."""
    lines = [(n, line) for n, line in enumerate(read_lines(path, encoding), 1) if line]
    examples: list[Example] = []
    problems = []
    for (number, question), (_, answer) in zip(lines[::2], lines[1::2], strict=False):
        names = set(_IMAGE_PHRASE.findall(question))
        answers = tuple(filter(None, map(str.strip, answer.split(","))))
        if len(names) != 1:
            problems.append(f"line {number}: {question!r} must name one image, as in 'image3'")
        elif not answers or _IMAGE_PHRASE.search(answer):
            problems.append(f"line {number}: no answer follows the question")
        else:
            text = _IMAGE_PHRASE.sub("", question).strip()
            examples.append(Example(len(examples), names.pop(), text, answers))
    if len(lines) % 2 or not lines:
        problems.append(f"it has {len(lines):,} lines of text")
    if problems:
        raise UserError(
            f"{path} must alternate between a question and its answer:\n{listing(problems)}"
        )
    return examples
