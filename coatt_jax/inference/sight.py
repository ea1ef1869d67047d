"""What a model makes of a photo before any question is asked, remembered for the next one."""

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from coatt_jax.encoders.encoder import Encoder, Pixels
from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.inference.evidence import Pointer, Regions
from coatt_jax.models.abstention import AbstentionPolicy
from coatt_jax.photos.decoding import ImageSource, load_image

REMEMBERED_IMAGES = 64

T = TypeVar("T")


class Sight(NamedTuple):
    features: np.ndarray  # [regions, channels], as the feature store would hold them.
    unfamiliar: bool
    find_regions: Callable[[], Regions | None] = lambda: None

    @property
    def regions(self) -> Regions | None:
        """What a `Pointer` matches, if the model has one. Only evidence needs them."""
        return self.find_regions()


class _Recent(Generic[T]):
    """The values that were used last. It may be shared between threads."""

    def __init__(self) -> None:
        self._values: collections.OrderedDict[str, T] = collections.OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def keep(self, key: str, value: T) -> T:
        with self._lock:
            self._values[key] = value
            if len(self._values) > REMEMBERED_IMAGES:
                self._values.popitem(last=False)
        return value


class Eye:
    """It may be shared between threads, which then encode side by side."""

    def __init__(
        self, encoder: Encoder, pointer: Pointer | None, policy: AbstentionPolicy | None
    ) -> None:
        self.encoder, self._pointer, self._policy = encoder, pointer, policy
        self._decoded, self._seen = _Recent[Pixels](), _Recent[Sight]()

    def pixels(self, image: ImageSource) -> Pixels:
        """Bytes that come again, as with each question through HTTP, are not decoded again."""
        if not isinstance(image, bytes):
            return self._decode(image)
        key = digest(image)
        return self._decoded.get(key) or self._decoded.keep(key, self._decode(image))

    def look(self, photos: Sequence[Pixels]) -> list[Sight]:
        keys = [digest(b"".join(each.tobytes() for each in pixels)) for pixels in photos]
        found = {key: sight for key in keys if (sight := self._seen.get(key))}
        new = {key: pixels for key, pixels in zip(keys, photos, strict=True) if key not in found}
        encoded = self.encoder.encode([*new.values()]) if new else ()
        for key, features in zip(new, encoded, strict=True):
            found[key] = self._seen.keep(key, self.sight(features, new[key]))
        return [found[key] for key in keys]

    def look_at_files(self, images: Sequence[ImageSource]) -> list[Sight | UserError]:
        """An image that cannot be read gives its error, and the others are not lost."""
        pixels, errors = [], {}
        for i, image in enumerate(images):
            try:
                pixels.append(self.pixels(image))
            except UserError as error:
                errors[i] = error
        sights = iter(self.look(pixels))
        return [errors.get(i) or next(sights) for i in range(len(images))]

    def sight(self, features: np.ndarray, pixels: Pixels | None = None) -> Sight:
        regions = features[: len(features) - self.encoder.spec.layer_count]
        odd = self._policy and self._policy.photos.is_outlier(regions.astype("f4").mean(0)[None])[0]
        if not self._pointer:
            return Sight(features, bool(odd))
        find = functools.partial(self._pointer.regions, regions, pixels[0] if pixels else None)
        return Sight(features, bool(odd), functools.cache(find))

    def _decode(self, image: ImageSource) -> Pixels:
        return self.encoder.pixels(load_image(image))
