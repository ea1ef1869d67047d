"""What the readers are told. The fields are the config's `data` keys and its `cache_dir`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """Where a published data set is, or is to be put."""

    name: str
    dir: str
    image_dir: str
    cache_dir: str
    download: bool
    encoding: str


@dataclass(frozen=True)
class HoldOut:
    """How the splits that a source lacks are taken from its training data."""

    val_fraction: float
    max_val_questions: int
    test_fraction: float
    split_by: str


@dataclass(frozen=True)
class Layout:
    """How to read the rows of a table. A column that is not named is sought by its usual names."""

    image_dir: str
    cache_dir: str
    encoding: str
    skip_bad_rows: bool
    answer_lists: str
    image_column: str
    question_column: str
    answer_column: str
    type_column: str
    split_column: str

    def column(self, role: str) -> str:
        return getattr(self, f"{role}_column")
