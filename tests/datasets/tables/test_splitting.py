"""The automatic split goes by what the photos show."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from coatt_jax.jobs.data import load_dataset
from coatt_jax.photos.known import KnownPhotos
from coatt_jax.photos.survey import survey
from tests.datasets.tables.samples import (
    add_photos,
    configured,
    picture,
    save,
)


def split(names):
    """Each split's photos, by the part of their names before a hyphen."""
    text = "image,question,answer\n" + "".join(f"{name},what?,yes\n" for name in names)
    dataset = load_dataset(configured(train=save("q.csv", text)))
    return {
        name: {Path(e.image).stem.partition("-")[0] for e in examples}
        for name, examples in dataset.splits.items()
    }


def with_copies(photo, stem):
    photo.save(f"photos/{stem}-a.png")
    shutil.copy(f"photos/{stem}-a.png", f"photos/{stem}-b.png")
    photo.save(f"photos/{stem}-c.jpg", quality=60)
    photo.resize((100, 100)).save(f"photos/{stem}-d.jpg")
    photo.resize((300, 300), Image.Resampling.BILINEAR).save(f"photos/{stem}-e.webp")
    return [f"{stem}-{copy}" for copy in "abcde"]


def inspection_shot(seed):
    """The same part under the same camera. Every other one has a small scratch."""
    rng, part = np.random.default_rng(seed), Image.new("L", (192, 192), 60)
    ImageDraw.Draw(part).ellipse((30, 30, 160, 160), 180)
    x, y = rng.integers(60, 120, 2)
    ImageDraw.Draw(part).line((x, y, x + 8, y + 3), 180 - 70 * (seed % 2), 2)
    return Image.fromarray((np.asarray(part) + rng.normal(0, 3, (192, 192))).astype(np.uint8))


def test_copies_stay_on_one_side():
    names = [name for i in range(40) for name in with_copies(picture(f"p{i}", 192), f"p{i}")]
    found = split(np.random.default_rng(0).permutation(names))
    assert sum(map(len, found.values())) == 40 and 1 <= len(found["test"]) <= 10


def test_photos_that_merely_look_alike_are_not_lumped_or_taken_for_seen():
    paths = [f"photos/s{i}.jpg" for i in range(60)]
    for seed, path in enumerate(paths):
        inspection_shot(seed).save(path, quality=90)
    photos = list(survey(paths, "cache")[0].values())
    assert len({photo.picture for photo in photos}) == 60
    assert KnownPhotos.of(photos[:30]).holds(photos).tolist() == [True] * 30 + [False] * 30


def test_a_model_knows_copies_of_its_photos():
    for i in range(6):
        with_copies(picture(f"p{i}", 192), f"p{i}")
    photos = list(survey(map(str, sorted(Path("photos").glob("p*"))), "cache")[0].values())
    assert KnownPhotos.of(photos[:15:5]).holds(photos).tolist() == [True] * 15 + [False] * 15


def test_further_rows_other_names_and_another_order_move_no_test_photo():
    add_photos(*(f"{i}.jpg" for i in range(200)))
    grown = [split(range(count)) for count in (60, 90, 140, 200)]
    for before, after in zip(grown, grown[1:], strict=False):
        assert before["test"] <= after["test"] and before["val"] <= after["val"]
    assert 10 <= len(grown[-1]["test"]) <= 30
    for i in range(200):
        Path(f"photos/{i}.jpg").rename(f"photos/{i}-renamed.png")
    assert split(f"{i}-renamed" for i in reversed(range(200))) == grown[-1]


def test_a_dozen_photos_hold_out_one_each():
    assert list(map(len, split(range(12)).values())) == [10, 1, 1]
