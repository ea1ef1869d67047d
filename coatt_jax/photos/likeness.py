"""Which photos are re-saved or resized copies of one another.

Saving and resizing leave faint errors all over a picture. Two shots that merely look alike differ
at some spot, or they differ though they were saved in the same way, which copies would not.
"""

import contextlib
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

from coatt_jax.photos.decoding import FORMATS, load_image

FINE, COARSE = 64, 16
# `saving` stands for the size and the JPEG quality.
THUMBNAIL = np.dtype(
    [
        ("light", np.uint8, (FINE, FINE)),
        ("colour", np.uint8, (2, COARSE, COARSE)),
        ("side", np.int32),
        ("saving", np.uint32),
    ]
)
# In grey levels. benchmarks/copies.py measures what these let through.
SAME_SAVING_RMS, SAME_SAVING_PEAK = 0.45, 2
MAX_RMS, MAX_COARSE, MAX_COLOUR, MAX_BRIGHTNESS = 4.0, 5.0, 12.0, 2.5
PEAK_FLOOR, PEAK_PER_RMS, PLAIN_CONTRAST = 3, 7, 6
PIXELS_PER_CELL = 3  # A finer grid than this would show the copy's own blur.
CANDIDATES, BLOCK = 4, 256


def thumbnail(path: str) -> np.ndarray:
    """Raises `UserError` for a photo that cannot be read."""
    photo = load_image(path, at_least=8 * FINE)
    size, tables = photo.size, None
    with contextlib.suppress(OSError), Image.open(path, formats=FORMATS) as header:
        size, tables = header.size, getattr(header, "quantization", None)
    small = photo.resize((FINE, FINE), Image.Resampling.BILINEAR).convert("YCbCr")
    light, *colour = (np.asarray(band) for band in small.split())
    saving = zlib.crc32(repr((size, tables)).encode())
    return np.array(
        (light, np.rint(pooled(np.array(colour), COARSE)), min(size), saving), THUMBNAIL
    )


def pooled(maps: np.ndarray, side: int) -> np.ndarray:
    cell = maps.shape[-1] // side
    return maps.reshape(*maps.shape[:-2], side, cell, side, cell).mean((-3, -1), np.float32)


def outlines(thumbnails: np.ndarray, side: int) -> np.ndarray:
    """One short vector for each photo, about zero."""
    parts = pooled(thumbnails["light"], side), pooled(thumbnails["colour"], COARSE // 2)
    return np.hstack([part.reshape(len(part), np.prod(part.shape[1:])) for part in parts]) - 128


def brightness(thumbnails: np.ndarray) -> np.ndarray:
    return thumbnails["light"].mean((1, 2), np.float32)


def distances(
    a: np.ndarray, a_brightness: np.ndarray, b: np.ndarray, b_brightness: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Rows of `a`, the rows of `b` that are about as bright, and their squared distances."""
    a_order, b_order = np.argsort(a_brightness), np.argsort(b_brightness)
    levels, b, b_squares = b_brightness[b_order], b[b_order], (b**2).sum(1)[b_order]
    for start in range(0, len(a), BLOCK):
        rows = a_order[start : start + BLOCK]
        ends = a_brightness[rows[[0, -1]]] + [-MAX_BRIGHTNESS, MAX_BRIGHTNESS]
        near = slice(*np.searchsorted(levels, ends))
        if near.start < near.stop:
            squares = (a[rows] ** 2).sum(1)[:, None] + b_squares[near] - 2 * a[rows] @ b[near].T
            yield rows, b_order[near], squares


def originals(thumbnails: np.ndarray) -> list[int]:
    """For each photo, the first that shows the same picture. Later photos never change that."""
    vectors, levels = outlines(thumbnails, FINE // 2), brightness(thumbnails)
    first = list(range(len(thumbnails)))
    for rows, columns, squares in distances(vectors, levels, vectors, levels):
        close = (columns < rows[:, None]) & (squares < (4 * MAX_RMS) ** 2 * vectors.shape[1])
        for i in np.flatnonzero(close.any(1)):
            photo = thumbnails[rows[i]]
            for other in columns[close[i]][np.argsort(squares[i, close[i]])[:CANDIDATES]]:
                if is_copy(photo, thumbnails[other]):
                    first[rows[i]] = int(other)
                    break
                if photo["saving"] == thumbnails[other]["saving"]:
                    break  # The rest are less alike than a photo that is known to be another.
    for row, other in enumerate(first):
        first[row] = first[other]
    return first


def is_copy(a: np.ndarray, b: np.ndarray) -> bool:
    light, colour = (a[part].astype(np.float32) - b[part] for part in ("light", "colour"))
    if a["saving"] == b["saving"]:
        peak = max(np.abs(light).max(), np.abs(colour).max())
        return bool(peak <= SAME_SAVING_PEAK and light.std() <= SAME_SAVING_RMS)
    cells = min(a["side"], b["side"]) / PIXELS_PER_CELL
    side = int(np.clip(2 ** np.floor(np.log2(cells)), 4, FINE))
    light = pooled(light, side)
    rms = np.sqrt(np.mean(light**2))
    # Resampling, and JPEG's blocks on a small picture, err in proportion to the contrast nearby.
    contrast = np.abs(np.diff(pooled(a["light"], side))).mean()
    slack = 1 + contrast / PLAIN_CONTRAST if a["side"] != b["side"] or side < FINE // 2 else 1
    return bool(
        rms <= slack * MAX_RMS
        and np.abs(light).max() <= PEAK_FLOOR + slack * PEAK_PER_RMS * rms
        and np.abs(pooled(light, min(COARSE, side // 2))).max() <= slack * MAX_COARSE
        and np.abs(pooled(colour, min(COARSE, side // 2))).max() <= slack * MAX_COLOUR
    )
