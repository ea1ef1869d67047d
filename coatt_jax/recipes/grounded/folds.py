"""Gives each member of an ensemble a fold that it never sees, so that no row need be held out."""

import dataclasses
import zlib
from collections.abc import Sequence

import numpy as np

from coatt_jax.pipeline.corpus import Corpus, with_val_too

# Half of the photos lie whole in one fold, and stand for new photos. The rows of the others are
# spread over the folds, and stand for new questions about a photo that was trained on.


def assign_folds(corpus: Corpus, keys: Sequence[str], members: int, soft_targets: bool) -> Corpus:
    """A validation split that was held out of training goes back in, whole within fold 0."""
    splits, validation = dict(corpus.splits), set()
    if not corpus.dataset.own_val:
        validation = {photo.picture for photo in corpus.photos("val", keys)}
        splits["train"] = with_val_too(corpus, soft_targets)
        splits["val"] = dataclasses.replace(splits["val"], folds=np.zeros(len(splits["val"]), int))
    corpus = dataclasses.replace(corpus, splits=splits)
    pictures = [photo.picture for photo in corpus.photos("train", keys)]
    others = sorted(set(pictures) - validation)
    # The validation photos count towards fold 0.
    turn = {picture: i for i, picture in enumerate(others)}
    shares = np.full(members, len(turn) + len(validation), float)
    shares[0] = max(shares[0] - members * len(validation), 0)
    bounds = np.cumsum(shares) / shares.sum()

    def fold(picture: str, question: str) -> int:
        if picture in validation:
            return 0
        drawn = zlib.crc32(f"{picture} {question if turn[picture] % 2 else ''}".encode()) / 2**32
        return int(np.searchsorted(bounds, drawn))

    questions = (example.question for example in splits["train"].examples)
    splits["train"] = dataclasses.replace(
        splits["train"], folds=np.array(list(map(fold, pictures, questions)))
    )
    return corpus
