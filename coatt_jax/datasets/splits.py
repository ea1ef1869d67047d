"""Splitting by image, so that no image is on both sides."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from coatt_jax.datasets.example import Example
from coatt_jax.datasets.settings import HoldOut
from coatt_jax.errors import UserError
from coatt_jax.hashes import DIGITS, digest


def held_images(
    images: Iterable[str], fraction: float, salt: str, cap: int | None = None, steady: bool = False
) -> set[str]:
    """`fraction` of the images, given once for each question, up to `cap` questions.

    Each side gets at least one. Every image draws a number from its name and `salt`, and the lowest
    are held. If `steady`, those under `fraction` are, so that further images displace none.
    """
    questions = Counter(images)
    if len(questions) < 2:
        raise UserError(
            f"A {salt} split is held out of the training data by image, which needs at least "
            f"2 different images, and there are {len(questions)}. Add questions about more images."
        )

    def draw(image: str) -> tuple[int, str]:
        name = os.path.basename(image)  # noqa: PTH119 (several times faster than Path)
        return int(digest(os.fsencode(f"{salt}/{name}")), 16), image

    draws, wanted = sorted(map(draw, questions)), round(fraction * len(questions))
    if steady and wanted > 1:
        wanted = min(sum(number < fraction * 16**DIGITS for number, _ in draws), len(draws) - 2)
    held: set[str] = set()
    total = 0
    for _, image in draws[: min(max(1, wanted), len(draws) - 1)]:
        total += questions[image]
        if held and cap is not None and total > cap:
            break
        held.add(image)
    return held


def hold_out(
    examples: Sequence[Example], fraction: float, *, cap: int | None = None, salt: str = "val"
) -> tuple[list[Example], list[Example]]:
    """The examples kept and those held, for a source that has one name for each image."""
    held = held_images((example.image for example in examples), fraction, salt, cap)
    return [e for e in examples if e.image not in held], [e for e in examples if e.image in held]


def train_and_val(
    examples: Sequence[Example], shares: HoldOut
) -> tuple[list[Example], list[Example]]:
    """Holds the validation split out of a source's training data."""
    return hold_out(examples, shares.val_fraction, cap=shares.max_val_questions)
