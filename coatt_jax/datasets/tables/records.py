"""What every format is read into: the names of the columns, and rows of cells."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

Cells = dict[str, Any]
# A row's number, then its cells by their columns' names, or what is wrong with it.
Record = tuple[int, Cells | str]

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Table(NamedTuple):
    header: list[str]
    records: Iterable[Record]
    unit: str = "line"  # What the records' numbers count.

    @classmethod
    def of(cls, records: Iterable[Record], unit: str, sample: int | None = None) -> "Table":
        """The columns are all that the records have, or all that the first `sample` have."""
        rest = iter(records)
        first = list(islice(rest, sample))
        names: dict[str, str] = {}
        for name in dict.fromkeys(
            n for _, cells in first if isinstance(cells, dict) for n in cells
        ):
            names.setdefault(column_key(name), name)
        return cls(list(names.values()), chain(first, rest), unit)


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Image ID`, `imageId` and `image_id` are one name."""
    return re.sub(r"[\s_.\-\ufeff\u200b]", "", name.casefold())
