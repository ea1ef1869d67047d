"""What can be known of a data set without downloading or writing anything."""

from typing import NamedTuple

from coatt_jax.datasets.example import Dataset
from coatt_jax.datasets.fetch.folder import PendingSource
from coatt_jax.datasets.settings import HoldOut


class PublishedSize(NamedTuple):
    """The counts of a complete published data set."""

    train_questions: int  # Before validation is held out, as is `train_images`.
    train_images: int
    all_images: int
    # The vocabularies under the default settings; 0 where only the files can tell.
    word_count: int = 0
    answer_count: int = 0

    def estimate_val_images(self, shares: HoldOut) -> int:
        fraction = min(shares.val_fraction, shares.max_val_questions / self.train_questions)
        return round(fraction * self.train_images)


class Inventory(NamedTuple):
    """`content` is the data set if its questions are on the disk, or else its published size."""

    content: Dataset | PublishedSize | None
    pending: tuple[PendingSource, ...] = ()
    wups: bool = False  # Whether scoring needs WordNet.
    embedded_bytes: int = 0  # Of the images in a table's cells that are not yet in the cache.
    note: str = ""
