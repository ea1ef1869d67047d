"""COCO's photos, which COCO-QA and both versions of VQA ask about."""

from collections.abc import Sequence

from coatt_jax.datasets.fetch.awaited import Awaited
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder, PendingSource
from coatt_jax.datasets.settings import Origin
from coatt_jax.errors import UserError

# The sizes and checksums are those that tensorflow-datasets publishes.
SOURCES = {
    part: Source(f"http://images.cocodataset.org/zips/{part}.zip", size, (part,), sha256)
    for part, size, sha256 in [
        (
            "train2014",
            13_510_573_713,
            "ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
        ),
        (
            "val2014",
            6_645_013_297,
            "fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
        ),
        (
            "test2015",
            13_270_587_935,
            "1a2aa896b81140a850a78fa8bff07d455698d2abf364ff05721763458a8101ca",
        ),
    ]
}


class Photos:
    """The photos in `data.image_dir`, in `data.dir`, or in a cache that the data sets share."""

    def __init__(self, origin: Origin) -> None:
        self._given = origin.image_dir
        self._folder = (
            DataFolder(self._given, "coco", origin.cache_dir, may_download=False)
            if self._given
            else DataFolder.of(origin, "coco")
        )

    def available(self, part: str) -> bool:
        """Whether `part` can be had. Nothing is ever downloaded into `data.image_dir`."""
        return self._folder.may_download or not self._folder.absent([SOURCES[part]])

    def obtain(self, parts: Sequence[str]) -> tuple[Awaited, ...]:
        return self._folder.obtain_photos(self._get_sources(parts))

    def list_pending(self, parts: Sequence[str]) -> list[PendingSource]:
        return self._folder.list_pending(self._get_sources(parts))

    def _get_sources(self, parts: Sequence[str]) -> list[Source]:
        absent = [f"{part}/" for part in parts if not self.available(part)]
        if absent and self._given:
            raise UserError(
                f"--config.data.image_dir={self._given} has no {' or '.join(absent)} with photos. "
                "Name the folder that holds them, or leave the key out to have them downloaded."
            )
        return [SOURCES[part] for part in parts]

    def paths(self, part: str, image_ids: Sequence[int]) -> list[str]:
        """The path for each id. Questions about one photo share one string."""
        folder = self._folder / part
        known = {i: f"{folder}/COCO_{part}_{i:012d}.jpg" for i in set(image_ids)}
        return [known[i] for i in image_ids]
