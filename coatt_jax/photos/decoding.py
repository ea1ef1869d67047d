"""Photos as people have them, turned into upright 8-bit RGB."""

import contextlib
import io
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from coatt_jax.errors import Stopped, UserError
from coatt_jax.photos import depth, dicom

# Just under the size at which Pillow starts to warn of a decompression bomb.
MAX_PIXELS = 89_000_000
# Raster formats only: Pillow would hand a PostScript file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
# For each EXIF orientation from 2 on, the turn that undoes it.
_TURNS = "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_270 TRANSVERSE ROTATE_90"
_UPRIGHT = {number: Image.Transpose[name] for number, name in enumerate(_TURNS.split(), 2)}
# Older copies of COCO hold this one JPEG cut short. What it lacks is read as grey.
CUT_IN_COCO, _END_OF_JPEG = "COCO_train2014_000000167126.jpg", b"\xff\xd9"

ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

pillow_heif.register_heif_opener()
# Editors leave megabytes of history in one chunk. Pillow's limit on all chunks together stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow knows 16-bit WhiteIsZero only in the other byte order.
TiffImagePlugin.OPEN_INFO[b"MM", 0, (1,), 1, (16,), ()] = ("I;16B", "I;16B")


def load_image(source: ImageSource, at_least: int = 0) -> Image.Image:
    """The photo in RGB, turned as its EXIF data says, with any transparency laid over white.

    With `at_least`, a JPEG file may come smaller and sooner, down to that many pixels a side.
    """
    with _opened(source) as (image, open_again):
        if at_least and open_again:
            image.draft(None, (at_least, at_least))
        rgb = _to_rgb(_to_8_bits(image, open_again))
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        upright = rgb.copy() if turn is None else rgb.transpose(turn)
        upright.info = {}
        return upright


def check_image(path: str | os.PathLike[str]) -> None:
    """Raises what `load_image` would. Only decoding finds a cut file."""
    load_image(path, at_least=1)


def is_deep(image: Image.Image) -> bool:
    """Whether the header of an undecoded `image` shows samples of more than 8 bits."""
    return image.mode.startswith(("I", "F")) or bool(_wide_colour(image))


@contextlib.contextmanager
def _opened(source: ImageSource) -> Iterator[tuple[Image.Image, Callable[[], Any] | None]]:
    """The image, not yet decoded, and for a file a way to open it again."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The image"
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes] | None = None
            if isinstance(source, bytes | str | os.PathLike):
                file = io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")  # noqa: SIM115
                stack.enter_context(file)
                if name.endswith(CUT_IN_COCO):
                    file = _with_an_end(file.read(), name)
                image = _from_file(file, name)
            else:
                image = source if isinstance(source, Image.Image) else _from_array(np.array(source))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if not image.width * image.height:
                raise UserError(f"{name} has no pixels.")
            tags = getattr(image, "tag_v2", {})
            planes = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(image.getbands()) > 1
            if planes and max(tags[ExifTags.Base.BitsPerSample]) > 8:  # Pillow would misread it.
                raise UserError(f"{name} has 16-bit colours in separate planes. Save it as PNG.")
            yield image, (lambda: _from_file(file, name)) if file else None
    except (UserError, Stopped, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(f"{name} has more than {MAX_PIXELS:,} pixels. Shrink it.") from error
    except FileNotFoundError as error:
        raise UserError(f"{name} does not exist.") from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{name} is not an image in any of {', '.join(FORMATS)}, DICOM.") from error
    except Exception as error:  # Each decoder has its own ways to fail on a bad file.
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"{name} cannot be read: {error.strerror}.") from error
        raise UserError(f"{name} is damaged or cut short ({str(error)[:200]}).") from error


def _with_an_end(jpeg: bytes, name: str) -> IO[bytes]:
    if not jpeg.endswith(_END_OF_JPEG):
        logging.getLogger(__name__).warning(
            "%s is cut short, as in older copies of COCO. The part that is there is used.", name
        )
    return io.BytesIO(jpeg + _END_OF_JPEG)


def _from_file(file: IO[bytes], name: str) -> Image.Image:
    file.seek(dicom.MAGIC_OFFSET)
    is_dicom = file.read(len(dicom.MAGIC)) == dicom.MAGIC
    file.seek(0)
    return dicom.read(file, name, MAX_PIXELS) if is_dicom else Image.open(file, formats=FORMATS)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    laid_out = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if not laid_out or array.dtype.kind not in "buif" or not array.size:
        raise UserError(
            "An image array holds numbers as height × width, with 1, 3 or 4 channels last. "
            f"This one is {array.dtype} of shape {array.shape}."
        )
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise Image.DecompressionBombError
    return Image.fromarray(array if array.dtype == np.uint8 else _narrowed(array))


def _narrowed(samples: np.ndarray, white: float = 0) -> np.ndarray:
    """Opacity has a scale of its own."""
    if samples.ndim == 2 or samples.shape[2] == 3:
        return depth.to_bytes(samples, white)
    return np.dstack([depth.to_bytes(samples[..., :-1], white), depth.to_bytes(samples[..., -1])])


def _layout(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _wide_colour(image: Any) -> str:
    """Pillow's name for the layout of 16-bit colour that it has yet to decode, if there is any."""
    layout = _layout(image.tile[0]) if getattr(image, "tile", None) else ""
    return layout if image.mode in ("RGB", "RGBA") and layout[-4:-1] == ";16" else ""


def _other_byte(tile: Any) -> Any:
    """Pillow keeps each colour sample's high byte. Told the opposite order, it keeps the low."""
    layout = _layout(tile)
    opposite = layout[:-1] + ("L" if layout.endswith("B") else "B")
    if layout.startswith("LA"):  # As four bytes, of which the second and fourth are low.
        opposite = "RGBA"
    return tile._replace(args=(opposite, *tile.args[1:]) if tile.args != layout else opposite)


def _to_8_bits(image: Image.Image, open_again: Callable[[], Any] | None) -> Image.Image:
    tags = getattr(image, "tag_v2", {})
    bits = np.max(tags.get(ExifTags.Base.BitsPerSample, 16))
    white = 2**bits - 1 if bits < 16 else 0
    if open_again and (layout := _wide_colour(image)):
        high, other = np.asarray(image, np.uint16), open_again()
        other.tile = list(map(_other_byte, other.tile))
        low = np.asarray(other)[..., [1, 1, 1, 3] if layout.startswith("LA") else slice(None)]
        return Image.fromarray(_narrowed(high << 8 | low))
    if not image.mode.startswith(("I", "F")):
        return image
    grey = depth.to_bytes(np.asarray(image), white)
    white_is_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return Image.fromarray(255 - grey if white_is_zero else grey)


def _to_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
