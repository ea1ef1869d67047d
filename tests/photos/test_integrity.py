import io

import numpy as np
import pytest
from PIL import Image

from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.photos import decoding, integrity, survey

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))


def encode_image(image_format, **options):
    file = io.BytesIO()
    NOISE.save(file, image_format, **options)
    return file.getvalue()


JPEG, PNG = encode_image("JPEG"), encode_image("PNG")


@pytest.fixture
def check_content(tmp_path):
    def check(content):
        (tmp_path / "photo").write_bytes(content)
        return survey.photo_key(str(tmp_path / "photo"), check=True)

    return check


@pytest.mark.parametrize(
    ("content", "decode_count"),
    [
        pytest.param(JPEG, 0, id="jpeg"),
        pytest.param(JPEG + b"\xff\xd8 trailer", 0, id="trailer"),
        pytest.param(encode_image("JPEG", restart_marker_blocks=1), 0, id="restart markers"),
        pytest.param(PNG, 0, id="png"),
        pytest.param(encode_image("JPEG", progressive=True), 1, id="progressive"),
        pytest.param(encode_image("TIFF"), 1, id="tiff"),
    ],
)
def test_only_a_file_without_a_structural_check_is_decoded(
    content, decode_count, check_content, monkeypatch
):
    decoded = []
    monkeypatch.setattr(survey, "check_image", decoded.append)
    assert check_content(content) == digest(content)
    assert len(decoded) == decode_count


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"", id="empty"),
        pytest.param(JPEG[:300], id="truncated header"),
        pytest.param(JPEG[:-500], id="truncated scan"),
        pytest.param(encode_image("JPEG", comment=b"\xff\xd9")[:-500], id="end marker in header"),
        pytest.param(JPEG[:-500] + b"\xff\xc0" + JPEG[-498:], id="marker in scan"),
        pytest.param(PNG[:-500], id="truncated png"),
        pytest.param(PNG[:43] + b"\xff" * 8 + PNG[51:], id="corrupt png"),
        pytest.param(encode_image("BMP")[:-500], id="truncated bmp"),
    ],
)
def test_a_bad_file_is_rejected_as_it_is_hashed(content, check_content):
    with pytest.raises(UserError, match="photo is (damaged|not an image)"):
        check_content(content)


def test_too_many_pixels_are_rejected_as_the_file_is_hashed(check_content, monkeypatch):
    for module in (decoding, integrity):
        monkeypatch.setattr(module, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match="more than 1,000 pixels"):
        check_content(JPEG)
