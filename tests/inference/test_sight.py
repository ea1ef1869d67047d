"""What is remembered of a photo, and what is left until it is needed."""

import io
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from coatt_jax.encoders.encoder import Encoder, resolve
from coatt_jax.inference import sight


def photo(shade):
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def encoder():
    return Encoder(resolve("patches", precision="float32"))


def test_the_bytes_that_were_used_last_are_not_decoded_again(encoder, monkeypatch):
    monkeypatch.setattr(sight, "REMEMBERED_IMAGES", 2)
    monkeypatch.setattr(sight, "load_image", load := mock.Mock(wraps=sight.load_image))
    eye, shades = sight.Eye(encoder, None, None), [1, 2, 1, 3, 1, 2]
    assert [eye.pixels(photo(shade))[0][0, 0, 0] for shade in shades] == shades
    assert load.call_args_list == [mock.call(photo(shade)) for shade in (1, 2, 3, 2)]


def test_regions_are_found_once_and_only_when_asked_for(encoder):
    eye = sight.Eye(encoder, pointer := mock.Mock(), None)
    pixels = eye.pixels(photo(9))
    first, again = eye.look([pixels]) + eye.look([pixels])
    pointer.regions.assert_not_called()
    assert first.regions is again.regions is pointer.regions.return_value
    ((features, seen),) = (call.args for call in pointer.regions.call_args_list)
    assert np.array_equal(features, first.features) and np.array_equal(seen, pixels[0])
