"""DICOM images as a viewer shows them."""

from typing import Any

import numpy as np
from PIL import Image

from coatt_jax.errors import UserError
from coatt_jax.photos import depth

MAGIC, MAGIC_OFFSET = b"DICM", 128


def read(file: Any, name: str, max_pixels: int) -> Image.Image:
    """The first frame, through its rescaling and its first window."""
    import pydicom
    from pydicom import pixels

    if "Rows" not in (header := pydicom.dcmread(file, stop_before_pixels=True)):
        raise UserError(f"{name} is a DICOM file that holds no image.")
    if header.Rows * header.Columns > max_pixels:
        raise Image.DecompressionBombError
    syntax = header.file_meta.TransferSyntaxUID
    if not pixels.get_decoder(syntax).is_available:
        raise UserError(
            f"{name} is compressed as {syntax.name}. To read it, run this in the project's "
            "folder: pip install '.[dicom]'"
        )
    samples = pixels.pixel_array(file, index=0)
    kind, white = header.PhotometricInterpretation, 2**header.BitsStored - 1
    if kind == "PALETTE COLOR":
        samples = pixels.apply_color_lut(samples, header)
        white = np.iinfo(samples.dtype).max
    if samples.ndim == 3:
        return Image.fromarray(depth.to_bytes(samples, white))

    values = pixels.apply_modality_lut(samples, header)
    if header.get("VOILUTSequence"):
        top = 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
        grey = depth.to_bytes(pixels.apply_voi(np.rint(values).astype(int), header), top)
    elif header.get("WindowWidth") and header.get("WindowCenter") is not None:
        centre, width = (np.ravel(x)[0] for x in (header.WindowCenter, header.WindowWidth))
        # The window's output has a range of its own, whose ends lie well outside the window.
        ends = pixels.apply_windowing(centre + width * np.array([-4.0, 4.0]), header)
        grey = depth.stretch(pixels.apply_windowing(values, header), *sorted(ends))
    else:
        declared = values.min() >= 0 and values is samples and header.BitsStored < 16
        grey = depth.to_bytes(values, white if declared else 0)
    return Image.fromarray(255 - grey if kind == "MONOCHROME1" else grey)
