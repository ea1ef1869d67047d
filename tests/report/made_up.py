"""Answers and files with known contents."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from coatt_jax.inference.answer import Answer, Candidate
from coatt_jax.text import tokenize

LEVELS = ("word", "phrase", "question")
GRID = 7


def hot_cell(row=1, column=5):
    weights = np.zeros((GRID, GRID), np.float32)
    weights[row, column] = 1
    return weights


def answer(question="what is red?", said="cube", levels=LEVELS, shade_words=True):
    words = tokenize(question)
    return Answer(
        question,
        [Candidate(said, 0.75), Candidate("ball", 0.25)],
        words,
        words[-1:],
        dict.fromkeys(levels, hot_cell()),
        dict.fromkeys(levels if shade_words else (), np.eye(len(words))[0]),
    )


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(upright, kind="JPEG"):
    """The file that a camera on its side would save."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(upright.transpose(Image.Transpose.ROTATE_90), kind, exif=exif)


def noise(seed, mode="RGB"):
    pixels = np.random.default_rng(seed).integers(256, size=(6, 8, len(mode)), dtype=np.uint8)
    return Image.frombytes(mode, (8, 6), pixels.tobytes()).resize((160, 120))


def huge_png():
    """A small file that claims 50,000 × 50,000 pixels."""
    png = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
