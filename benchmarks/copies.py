"""How often a changed photo is taken for a copy of its original, and distinct photos for copies.

python -m benchmarks.copies FOLDER [FOLDER ...]
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from coatt_jax.photos.known import KnownPhotos
from coatt_jax.photos.survey import survey

SAMPLE = 100
_rng = np.random.default_rng(0)


def resized(scale: float, method: str = "BICUBIC") -> Callable[[Image.Image], Image.Image]:
    return lambda x: x.resize([round(scale * side) for side in x.size], Image.Resampling[method])


def scratched(photo: Image.Image) -> Image.Image:
    """A mark of 3 × 9 pixels and 60 grey levels."""
    pixels, (x, y) = np.array(photo, int), _rng.integers(min(photo.size) - 9, size=2)
    pixels[y : y + 3, x : x + 9] += 60 if pixels[y, x].mean() < 128 else -60
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def noisy(photo: Image.Image) -> Image.Image:
    pixels = np.asarray(photo) + _rng.normal(0, 6, (photo.height, photo.width, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


# Each change, and the JPEG quality to save at; 0 is PNG, as the originals are.
CHANGES: dict[str, tuple[Callable[[Image.Image], Image.Image], int]] = {
    "JPEG 90": (Image.Image.copy, 90),
    "JPEG 30": (Image.Image.copy, 30),
    "Twice the size": (resized(2), 0),
    "0.75 of the size, JPEG 75": (resized(0.75, "LANCZOS"), 75),
    "Half the size, JPEG 50": (resized(0.5, "BILINEAR"), 50),
    "A third of the size, JPEG 75": (resized(1 / 3), 75),
    "0.6 of the size, nearest pixel": (resized(0.6, "NEAREST"), 0),
    "No copy: a scratch": (scratched, 0),
    "No copy: a scratch, JPEG 90": (scratched, 90),
    "No copy: other sensor noise": (noisy, 0),
    "No copy: moved 2 pixels, JPEG 90": (lambda x: Image.fromarray(np.roll(np.array(x), 2, 1)), 90),
}


def measure(folder: Path, scratch: Path) -> None:
    paths = sorted(map(str, folder.iterdir()))
    found = survey(paths, str(scratch))[0].values()
    files, pictures = ({getattr(p, name) for p in found} for name in ("content", "picture"))
    print(f"{folder}: {len(files):,} distinct files show {len(pictures):,} pictures")
    sample = [Image.open(path).convert("RGB") for path in paths[:: -(-len(paths) // SAMPLE)]]

    def save(name: str, change: Callable[[Image.Image], Image.Image], quality: int) -> list[str]:
        saved = [f"{scratch}/{name}{i}" for i in range(len(sample))]
        for photo, path in zip(sample, saved, strict=True):
            change(photo).save(path, "JPEG" if quality else "PNG", quality=quality)
        return saved

    before = save("original", Image.Image.copy, 0)
    for name, change in CHANGES.items():
        after = save(name, *change)
        photos = survey(before + after, str(scratch))[0]
        old, new = ([photos[path] for path in each] for each in (before, after))
        split = np.mean([a.picture == b.picture for a, b in zip(old, new, strict=True)])
        seen = KnownPhotos.of(old).holds(new).mean()
        print(f"  {name}: {split:.0%} split as one, {seen:.0%} known to a model", flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(argument), Path(temporary))
