"""Checks of a file's structure that find truncation and most corruption without decoding."""

from typing import IO

import numpy as np
from PIL import Image

from coatt_jax.photos.decoding import MAX_PIXELS

_JPEG_END_OF_IMAGE = 0xD9
# After 0xFF, these continue a scan: a stuffed zero, a restart marker or a fill byte.
_CONTINUES_SCAN = np.isin(np.arange(256), [0x00, *range(0xD0, 0xD8), 0xFF])


def is_intact(image: Image.Image, file: IO[bytes]) -> bool:
    """True for a complete single-scan JPEG or PNG. False means that only decoding can tell.

    `image` has just been opened from `file`, and cannot be decoded afterwards.
    """
    if image.width * image.height > MAX_PIXELS:
        return False
    if image.format == "JPEG":  # Pillow's header parser stops where the first scan's data begins.
        return _find_first_marker(file.read()) == _JPEG_END_OF_IMAGE
    if image.format == "PNG":
        try:
            image.verify()  # The CRC of every chunk up to IEND.
        except (OSError, SyntaxError):
            return False
        return True
    return False


def _find_first_marker(scan: bytes) -> int | None:
    """The code of the marker that ends a JPEG scan. NumPy releases the GIL; `re` would not."""
    data = np.frombuffer(scan, np.uint8)
    codes = data[1:][data[:-1] == 0xFF]
    markers = codes[~_CONTINUES_SCAN[codes]]
    return int(markers[0]) if markers.size else None
