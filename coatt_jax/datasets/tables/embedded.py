"""Photos that a table holds in its cells. Each becomes a file in the cache, named by its hash."""

import base64
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.photos.decoding import load_image
from coatt_jax.storage import atomic_file, local_cache, remove_partials

# A data URL, or how PNG, JPEG, GIF, WebP, TIFF, BMP, HEIC, AVIF and DICOM files begin in base64.
_BASE64 = re.compile(
    r"""\s*(?:b')?(?:data:[\w/+.-]*;base64,|(?=iVBORw0KGgo|/9j/|R0lGOD|UklGR|SUkqA|TU0AK|Qk|AAAA))"""
    r"([A-Za-z0-9+/\s]{40,}={0,2})'?\s*"
)


def is_embedded(cell: Any) -> bool:
    if isinstance(cell, dict):
        return bool(cell.get("bytes"))
    if isinstance(cell, str):
        return len(cell) > 40 and _BASE64.fullmatch(cell) is not None
    return isinstance(cell, bytes | bytearray | Image.Image) or getattr(cell, "ndim", 0) > 1


class EmbeddedPhotos:
    """Without `write_cache`, `unwritten` has the size of each file that would be created."""

    def __init__(self, cache_dir: str, write_cache: bool = True) -> None:
        self.folder = local_cache(cache_dir).absolute() / "embedded"
        self.unwritten: dict[str, int] = {}
        self._write_cache = write_cache
        if write_cache:
            remove_partials(self.folder, ".*.partial")

    def path(self, cell: Any) -> str:
        content = _content(cell["bytes"] if isinstance(cell, dict) else cell)
        path: Path = self.folder / digest(content)
        if path.exists() and path.stat().st_size == len(content):
            return str(path)
        if self._write_cache:
            with atomic_file(path, durable=False) as file:
                file.write(content)
        else:
            self.unwritten[str(path)] = len(content)
        return str(path)


def _content(cell: Any) -> bytes:
    if isinstance(cell, bytes | bytearray):
        return bytes(cell)
    if isinstance(cell, str):
        if not (found := _BASE64.fullmatch(cell)):
            raise UserError("the photo's bytes are not base64")
        try:
            return base64.b64decode(found[1] + "==")
        except ValueError as error:
            raise UserError("the photo's base64 is cut short") from error
    file = io.BytesIO()
    image = load_image(cell if isinstance(cell, Image.Image) else np.asarray(cell))
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
