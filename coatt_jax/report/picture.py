"""One answer as a picture: its evidence, the photo and the answers, then each level's attention."""

import functools
import io
import itertools
import os
import textwrap
import threading
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from coatt_jax.errors import UserError
from coatt_jax.inference.answer import Answer, Candidate
from coatt_jax.photos.decoding import ImageSource, load_image
from coatt_jax.report import heat
from coatt_jax.storage import write_output

FORMATS = ("png", "jpg", "jpeg", "webp", "pdf")
# In pixels. A letter's width is an upper estimate, by which text is wrapped and shortened.
DPI, PHOTO_BOX, MARGIN, LINE, LETTER = 100, (384, 448), 18, 28, 9
ANSWERS_SHOWN, WORDS_SHOWN = 5, 12
ANSWER_COLOUR, UNSURE_COLOUR = (188, 209, 245), (214, 214, 214)
SURE_INK, UNSURE_INK = "#17703f", "#a85400"
drawing = threading.Lock()  # Matplotlib's fonts are shared between threads.


class _Panel(NamedTuple):
    title: str
    picture: Image.Image | None
    bars: Sequence[Candidate] = ()
    colour: tuple[int, int, int] = heat.WORD_COLOUR

    @property
    def height(self) -> int:
        return LINE * (1 + len(self.bars)) + (self.picture.height if self.picture else 0)


def save_picture(image: ImageSource, answer: Answer, path: str | os.PathLike[str]) -> None:
    """Writes a PNG, or the JPEG, WebP or PDF that the name asks for."""
    path = Path(path).expanduser()
    if (kind := path.suffix.lower()[1:] or "png") not in FORMATS:
        raise UserError(f"A picture's name must end in one of {', '.join(FORMATS)}, unlike {path}.")
    write_output(path, encode_picture(image, answer, kind))


def draw_picture(image: ImageSource, answer: Answer) -> Image.Image:
    return load_image(encode_picture(image, answer, "png"))


def encode_picture(image: ImageSource, answer: Answer, kind: str) -> bytes:
    rows = _rows(heat.fit(load_image(image), *PHOTO_BOX), answer)
    width = max(map(len, rows)) * (PHOTO_BOX[0] + MARGIN) + MARGIN
    verdict = "Sure" if answer.sure else f"Not sure: {', '.join(answer.doubts)}"
    above = [(line, 16, "black") for line in _wrapped(answer.question, width / 1.5)]
    ink = SURE_INK if answer.sure else UNSURE_INK
    above += [(line, 13, ink) for line in _wrapped(verdict, width / 1.25)]
    unknown = ", ".join(answer.unknown_words)
    below = _wrapped(f"Not seen in training: {unknown}", width - 2 * MARGIN) if unknown else []
    heights = [max(panel.height for panel in row) + LINE / 2 for row in rows]
    *tops, bottom = itertools.accumulate(heights, initial=MARGIN + LINE * (len(above) + 0.25))
    height = bottom + LINE * len(below) + MARGIN

    with drawing:
        figure, file = Figure((width / DPI, height / DPI)), io.BytesIO()
        page = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        page.set_axis_off()
        for i, (line, size, ink) in enumerate(above):
            _write(page, MARGIN, MARGIN + i * LINE, line, size=size, color=ink)
        for i, line in enumerate(below):
            _write(page, MARGIN, bottom + i * LINE, line, size=11, color="0.4")
        for top, row in zip(tops, rows, strict=True):
            for i, panel in enumerate(row):
                _draw(page, MARGIN + i * (PHOTO_BOX[0] + MARGIN), top, panel)
        figure.savefig(file, format=kind, dpi=DPI, facecolor="white")
    return file.getvalue()


def _rows(photo: Image.Image, answer: Answer) -> list[list[_Panel]]:
    colour = ANSWER_COLOUR if answer.sure else UNSURE_COLOUR
    first = [_Panel("Photo", photo), _Panel("Answers", None, answer.ranked[:ANSWERS_SHOWN], colour)]
    if answer.evidence is not None:
        title = f"Evidence, {heat.caption(answer.evidence)}"
        first.insert(0, _Panel(title, heat.overlay(photo, answer.evidence)))
    levels = []
    for level, weights in answer.image_attention.items():
        shares = answer.word_attention.get(level, np.zeros(0))
        shown = np.sort(np.argsort(-shares)[:WORDS_SHOWN])
        words = [Candidate(answer.words[i], shares[i]) for i in shown]
        title = f"Attention at {level} level, {heat.caption(weights)}"
        levels.append(_Panel(title, heat.overlay(photo, weights), words))
    return [first, levels] if levels else [first]


def _draw(page: Any, x: float, y: float, panel: _Panel) -> None:
    _write(page, x, y, panel.title, size=12)
    y += LINE
    if picture := panel.picture:
        extent = x, x + picture.width, y + picture.height, y
        page.imshow(picture, extent=extent, interpolation="none")
        y += picture.height + LINE / 4
    for row, bar in enumerate(panel.bars):
        _bar(page, x, y + LINE * row, *bar, np.divide(panel.colour, 255))


def _bar(page: Any, x: float, y: float, label: str, share: float, colour: np.ndarray) -> None:
    page.barh(y + LINE / 2, share * PHOTO_BOX[0], LINE - 3, x, color=colour)
    first, *rest = _wrapped(label, PHOTO_BOX[0] - 8 * LETTER) or [""]
    _write(page, x + 6, y, first + "…" * bool(rest), size=12)
    _write(page, x + PHOTO_BOX[0], y, f"{share:.1%}", size=12, ha="right")


def _write(page: Any, x: float, y: float, text: str, **style: Any) -> None:
    fonts = ["DejaVu Sans", *filter(None, dict.fromkeys(map(_font_with, text)))]
    page.text(x, y + LINE / 2, text, family=fonts, va="center", parse_math=False, **style)


def _wrapped(text: str, pixels: float) -> Sequence[str]:
    wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return textwrap.wrap(text, int(pixels / LETTER / (2 if wide else 1)))


@functools.cache
def _font_with(letter: str) -> str | None:
    """The plainest installed font that has it."""
    fonts = font_manager.fontManager.ttflist
    fonts = [font for font in fonts if font.weight == 400 and "Resort" not in font.name]
    ranked = sorted(fonts, key=lambda f: (f.name != "DejaVu Sans", "Sans" not in f.name, f.name))
    having = (f.name for f in ranked if font_manager.get_font(f.fname).get_char_index(ord(letter)))
    return next(having, None)
