from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from coatt_jax.datasets.shapes import CELL, GRID, asked_cell
from coatt_jax.jobs.data import load_dataset
from tests.datasets.sources import make_config

LIT = {"red": "R", "green": "G", "blue": "B", "yellow": "RG", "purple": "RB", "white": "RGB"}


def patches(path):
    pixels = np.asarray(Image.open(path), int)
    return pixels.reshape(GRID, CELL, GRID, CELL, 3).swapaxes(1, 2)


def seen(patch):
    """The colour and the shape in a patch, from its pixels alone."""
    pixels = patch.reshape(-1, 3)
    contrast = abs(pixels - 128).max(1)
    ink = (contrast > contrast.max() / 2).reshape(CELL, CELL)
    lit = "".join(c for c, v in zip("RGB", pixels[contrast.argmax()], strict=True) if v > 128)
    box = ink[ink.any(1)][:, ink.any(0)]
    if not ink[CELL // 2, CELL // 2]:
        shape = "ring"
    else:
        shape = "square" if box.mean() > 0.8 else "triangle" if box[-2].mean() > 0.6 else "cross"
    return next(color for color in LIT if LIT[color] == lit), shape


def test_the_asked_cell_shows_what_the_question_and_its_answer_say(tmp_path):
    data = load_dataset(make_config(tmp_path, "shapes", scenes=40))
    for example in data.train:
        cells = patches(example.image)
        color, shape = seen(cells[asked_cell(example)])
        answer, given = (color, shape) if example.type == "color" else (shape, color)
        assert example.answers == (answer,) and given in example.question
        assert (cells != 128).any((2, 3, 4)).sum() in (3, 4)
    scenes = [{Path(e.image).read_bytes() for e in split} for split in data.splits.values()]
    assert sum(map(len, scenes)) == len(set.union(*scenes)) == 40


def test_chinese_asks_the_same_without_spaces(tmp_path):
    english, chinese = (
        load_dataset(make_config(tmp_path, "shapes", scenes=20, language=language), images=False)
        for language in ("en", "zh")
    )
    assert not (tmp_path / "cache").exists()
    assert list(map(asked_cell, english.train)) == list(map(asked_cell, chinese.train))
    assert not any(c.isascii() for e in chinese.train for c in e.question + e.answers[0])


def test_scenes_are_drawn_once_whatever_the_seed(tmp_path):
    config = make_config(tmp_path, "shapes", scenes=20)
    with ThreadPoolExecutor(3) as pool:
        data, *_ = pool.map(load_dataset, [config] * 3)
    kept, lost = Path(data.train[0].image), Path(data.test[0].image)
    written, content = kept.stat().st_mtime_ns, lost.read_bytes()
    lost.unlink()
    config.seed = 7
    assert load_dataset(config) == data
    assert (kept.stat().st_mtime_ns, lost.read_bytes()) == (written, content)
