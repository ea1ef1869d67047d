import io
import struct
import zlib

import numpy as np
import pydicom
import pytest
from PIL import Image, PngImagePlugin

from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.photos.decoding import check_image, load_image
from coatt_jax.photos.survey import photo_key

RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)
GREY = np.rint(255 * RAMP).astype(np.uint8)
COLOUR = np.stack([GREY, GREY[::-1], np.full_like(GREY, 40)], axis=-1)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(image, expected):
    assert image.mode == "RGB"
    assert image.size == expected.shape[1::-1]
    return np.abs(np.asarray(image, int) - np.atleast_3d(expected)).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", kind) for kind in ("JPEG", "PNG", "WEBP", "BMP", "TIFF")]
    + [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("P", "PNG"), ("P", "GIF")],
)
def test_colour_survives_each_mode_and_format(mode, kind, tmp_path):
    image = Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    (tmp_path / "photo").write_bytes(saved(image, kind))
    check_image(tmp_path / "photo")
    assert distance(load_image(tmp_path / "photo"), COLOUR) < 4


@pytest.mark.parametrize(
    ("samples", "kind"),
    [
        (GREY, "PNG"),
        ((RAMP * 65535).astype(np.uint16), "PNG"),
        ((RAMP * 4095).astype(np.uint16), "PNG"),
        ((RAMP * 4095).astype(">u2"), "TIFF"),
        ((RAMP * 3000 - 1000).astype(np.int32), "TIFF"),
        (RAMP.astype(np.float32), "TIFF"),
        (RAMP.astype(np.float32) * 1.2, "TIFF"),
        (RAMP.astype(np.float32) * 255, "TIFF"),
    ],
)
def test_grey_of_any_depth_is_scaled(samples, kind):
    assert distance(load_image(saved(Image.fromarray(samples), kind)), GREY) < 0.1
    assert distance(load_image(samples), GREY) < 0.1


def test_a_dim_16_bit_photo_stays_dim():
    dim = GREY // 3
    assert distance(load_image(saved(Image.fromarray(dim * np.uint16(257)), "PNG")), dim) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_lies_over_white(mode):
    options = {"transparency": 0} if mode == "P" else {}
    clear = saved(Image.new(mode, (4, 4), 0), "PNG", **options)
    assert distance(load_image(clear), np.full((4, 4), 255)) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_turns_a_photo_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = load_image(saved(Image.fromarray(np.rot90(COLOUR)), kind, exif=exif))
    assert distance(upright, COLOUR) < 4
    assert distance(load_image(upright), COLOUR) < 4


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    path = tmp_path / "photo.png"
    Image.fromarray(COLOUR).save(path)
    with Image.open(path) as image:
        for source in (path, str(path), path.read_bytes(), image, COLOUR, COLOUR / 255):
            assert distance(load_image(source), COLOUR) == 0


@pytest.mark.parametrize("read", [load_image, check_image])
class TestRefusals:
    @pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
    @pytest.mark.parametrize("share", [0.5, 0.95])
    def test_cut_file(self, read, kind, share, tmp_path):
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        content = saved(Image.fromarray(noise), kind)
        (tmp_path / "cut.img").write_bytes(content[: int(share * len(content))])
        with pytest.raises(UserError, match="cut.img is damaged or cut short"):
            read(tmp_path / "cut.img")

    @pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
    def test_no_image(self, read, content, tmp_path):
        (tmp_path / "page.jpg").write_bytes(content)
        with pytest.raises(UserError, match="page.jpg is not an image"):
            read(tmp_path / "page.jpg")

    def test_no_file(self, read, tmp_path):
        with pytest.raises(UserError, match="gone.jpg does not exist"):
            read(tmp_path / "gone.jpg")
        with pytest.raises(UserError, match="cannot be read"):
            read(tmp_path)

    @pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
    @pytest.mark.parametrize("side", [10_000, 50_000])
    def test_too_many_pixels_by_the_header_alone(self, read, side, tmp_path):
        png = saved(Image.new("L", (1, 1)), "PNG")
        header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        checksum = struct.pack(">I", zlib.crc32(header))
        (tmp_path / "huge.png").write_bytes(png[:12] + header + checksum + png[33:])
        with pytest.raises(UserError, match="huge.png has more than 89,000,000 pixels"):
            read(tmp_path / "huge.png")


@pytest.mark.parametrize("shape", [(3, 8, 8), (0, 4, 3), (5,)])
def test_an_array_of_another_shape_is_refused(shape):
    with pytest.raises(UserError, match="channels last"):
        load_image(np.zeros(shape, np.uint8))


def png16(samples):
    """Pillow writes no 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_deep_colour_is_scaled(white):
    deep, opaque = np.rint(COLOUR / 255 * white), np.full(GREY.shape, 65535)
    assert distance(load_image(png16(deep)), COLOUR) == 0
    assert distance(load_image(png16(np.dstack([deep, opaque]))), COLOUR) == 0
    assert distance(load_image(png16(np.dstack([deep[..., 0], opaque]))), GREY) == 0


@pytest.mark.parametrize("white", [255, 1023, 4095, 16383])
@pytest.mark.parametrize("stray", [1, 200, 40_000])
def test_one_pixel_does_not_change_the_brightness(white, stray):
    samples = np.rint(RAMP * white).astype(np.uint16)
    samples[-1, -1] += stray
    assert distance(load_image(saved(Image.fromarray(samples), "PNG")), GREY) < 0.6


def test_heic():
    assert (
        distance(load_image(saved(Image.fromarray(COLOUR), "HEIF", quality=95, chroma=444)), COLOUR)
        < 4
    )


@pytest.mark.parametrize("order", "<>")
def test_white_is_zero(order):
    tiff = saved(Image.fromarray(((255 - GREY) * np.uint16(257)).astype(f"{order}u2")), "TIFF")
    black_is_zero, white_is_zero = (struct.pack(f"{order}HHIH", 262, 3, 1, n) for n in (1, 0))
    assert distance(load_image(tiff.replace(black_is_zero, white_is_zero)), GREY) == 0


def test_deep_colour_in_planes_is_refused():
    tiff = saved(Image.fromarray(COLOUR), "TIFF").replace(b"\x08\0" * 3, b"\x10\0" * 3, 1)
    joined, planes = (struct.pack("<HHIH", 284, 3, 1, n) for n in (1, 2))
    with pytest.raises(UserError, match="separate planes"):
        load_image(tiff.replace(joined, planes))


def test_a_wrongly_typed_exif_tag_does_no_harm():
    tags = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert (
        distance(load_image(saved(Image.fromarray(np.rot90(COLOUR)), "JPEG", exif=exif)), COLOUR)
        < 4
    )


def test_a_png_with_large_metadata():
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "a" * 5_000_000, zip=True)
    assert distance(load_image(saved(Image.fromarray(COLOUR), "PNG", pnginfo=text)), COLOUR) == 0


def dicom(samples, kind="MONOCHROME2", bits=12, syntax=None, **tags):
    image, file = pydicom.Dataset(), io.BytesIO()
    image.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    image.set_pixel_data(samples, kind, bits)
    image.update(tags)
    if syntax:
        image.compress(syntax)
    image.save_as(file, enforce_file_format=True)
    return file.getvalue()


@pytest.mark.parametrize("syntax", [None, pydicom.uid.RLELossless])
def test_dicom_is_shown_through_its_window(syntax):
    scan = np.rint(RAMP * 4095).astype(np.uint16)
    assert distance(load_image(dicom(scan // 8, syntax=syntax)), GREY / 8) < 0.5
    assert distance(load_image(dicom(COLOUR, "RGB", 8, syntax)), COLOUR) == 0
    window = {
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        "WindowCenter": [0, 9],
        "WindowWidth": [2048, 9],
    }
    shown = (2 * GREY.astype(int)).clip(0, 255)
    assert distance(load_image(dicom(scan, syntax=syntax, **window)), shown) < 0.5
    assert (
        distance(load_image(dicom(scan, "MONOCHROME1", syntax=syntax, **window)), 255 - shown) < 0.5
    )
    with pytest.raises(UserError, match="damaged or cut short"):
        load_image(dicom(scan, syntax=syntax)[:-200])


def test_only_deep_photos_have_a_key_of_their_own(tmp_path):
    """The store has the others' features under the files' plain hashes."""
    files = {"8": saved(Image.fromarray(GREY), "PNG"), "16": png16(COLOUR)}
    files["grey"] = saved(Image.fromarray(GREY.astype(np.uint16)), "TIFF")
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert (photo_key(str(tmp_path / name)) == digest(content)) == (name == "8")


def test_the_one_photo_that_is_cut_short_in_coco_is_read_as_far_as_it_goes(tmp_path, caplog):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    whole = saved(Image.fromarray(noise), "JPEG")
    known, other = (tmp_path / f"COCO_train2014_{i:012d}.jpg" for i in (167126, 167127))
    known.write_bytes(whole)
    assert load_image(known) == load_image(whole) and not caplog.text
    for path in (known, other):
        path.write_bytes(whole[: 2 * len(whole) // 3])
    check_image(known)
    np.testing.assert_array_equal(*(np.asarray(load_image(each))[:15] for each in (known, whole)))
    assert "cut short" in caplog.text
    with pytest.raises(UserError, match="cut short"):
        check_image(other)
