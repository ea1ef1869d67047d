"""Generated scenes of coloured shapes, with questions that only the image can answer."""

import io
import random
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from coatt_jax.datasets.example import Dataset, Example
from coatt_jax.datasets.fetch.folder import DataFolder, locked
from coatt_jax.datasets.settings import HoldOut, Origin
from coatt_jax.datasets.splits import hold_out, train_and_val
from coatt_jax.storage import atomic_file, remove_partials

GRID = 4  # Cells along each side.
CELL = 16  # Pixels along each side of a cell.
_SCALE = 4  # Scenes are drawn this much larger and then shrunk, which smooths their edges.
_FOLDER = "scenes_v1"  # Rename it whenever the drawing changes: existing files are kept.

_SHAPES = ("square", "ring", "triangle", "cross")
_COLORS = {
    "red": (225, 35, 35),
    "green": (35, 200, 50),
    "blue": (35, 60, 230),
    "yellow": (240, 225, 35),
    "purple": (185, 35, 215),
    "white": (240, 240, 240),
}
_ENGLISH = (*_SHAPES, *_COLORS)
_CHINESE = ("正方形", "圆环", "三角形", "十字", "红色", "绿色", "蓝色", "黄色", "紫色", "白色")
_NAMES = {"en": {word: word for word in _ENGLISH}, "zh": dict(zip(_ENGLISH, _CHINESE, strict=True))}
_WORDINGS = {
    ("en", "color"): (
        "What color is the {}?",
        "What is the color of the {}?",
        "The {} in this picture has which color?",
    ),
    ("en", "shape"): (
        "What shape is {}?",
        "What shape is the {} object?",
        "What is the shape of the {} thing in this picture?",
    ),
    ("zh", "color"): ("{}是什么颜色？", "图中的{}是什么颜色的？", "请问这张图里{}的颜色是什么？"),
    ("zh", "shape"): ("{}的是什么形状？", "{}的物体是什么形状？", "请问图中{}的东西是什么形状的？"),
}


class _Object(NamedTuple):
    shape: str
    color: str
    cell: tuple[int, int]


def read(origin: Origin, shares: HoldOut, scenes: int, language: str, *, images: bool) -> Dataset:
    folder = DataFolder.of(origin) / _FOLDER
    paths = [folder / f"{number:06d}.png" for number in range(scenes)]
    if images and not all(path.exists() for path in paths):
        with locked(folder):
            remove_partials(folder)
            for path in paths:
                if not path.exists():
                    with atomic_file(path, durable=False) as file:
                        _draw(path.stem).save(file, "PNG", compress_level=1)
    examples = [example for path in paths for example in _questions(path, language)]
    rest, test = hold_out(examples, shares.test_fraction, salt="test")
    train, val, test = (
        [example._replace(id=position) for position, example in enumerate(split)]
        for split in (*train_and_val(rest, shares), test)
    )
    return Dataset("shapes", "exact", train, val, test)


def samples(answers: Collection[str], count: int) -> list[tuple[bytes, str]]:
    """PNG files of scenes that are in no split, each with a question.

    There are none unless `answers` are those of a model of these scenes.
    """
    found = []
    for language, names in _NAMES.items():
        if set(answers) == set(names.values()):
            for number in range(count):
                _draw(scene := f"sample {number}").save(file := io.BytesIO(), "PNG")
                question = _questions(Path(scene), language)[number % 2].question
                found.append((file.getvalue(), question))
    return found


def asked_cell(example: Example) -> tuple[int, int]:
    """The row and the column of the object that the question is about."""
    return next(
        thing.cell
        for thing in _objects(Path(example.image).stem)
        for names in _NAMES.values()
        if example.answers[0] in (names[thing.shape], names[thing.color])
    )


def _objects(scene: str) -> list[_Object]:
    """Three or four objects, which differ from one another in shape, colour and cell."""
    rng = random.Random(f"objects {scene}")
    count = rng.choice((3, 4))
    cells = [divmod(cell, GRID) for cell in rng.sample(range(GRID * GRID), count)]
    return list(map(_Object, rng.sample(_SHAPES, count), rng.sample(list(_COLORS), count), cells))


def _questions(path: Path, language: str) -> list[Example]:
    rng, names = random.Random(f"questions {path.stem}"), _NAMES[language]
    examples = []
    for shape, color, _ in _objects(path.stem):
        for kind, given, answer in (("color", shape, color), ("shape", color, shape)):
            question = rng.choice(_WORDINGS[language, kind]).format(names[given])
            examples.append(Example(0, str(path), question, (names[answer],), type=kind))
    return examples


def _draw(scene: str) -> Image.Image:
    rng, cell = random.Random(f"drawing {scene}"), CELL * _SCALE
    image = Image.new("RGB", (GRID * cell, GRID * cell), (128, 128, 128))
    pen = ImageDraw.Draw(image)
    for thing in _objects(scene):
        y, x = (cell * (index + rng.uniform(0.45, 0.55)) for index in thing.cell)
        r = cell * rng.uniform(0.37, 0.43)
        ink = tuple(channel + rng.randint(-15, 15) for channel in _COLORS[thing.color])
        match thing.shape:
            case "square":
                pen.rectangle((x - r, y - r, x + r, y + r), ink)
            case "ring":
                pen.ellipse((x - r, y - r, x + r, y + r), outline=ink, width=round(r * 0.45))
            case "triangle":
                pen.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], ink)
            case "cross":
                pen.rectangle((x - r, y - r / 3, x + r, y + r / 3), ink)
                pen.rectangle((x - r / 3, y - r, x + r / 3, y + r), ink)
    return image.reduce(_SCALE)
