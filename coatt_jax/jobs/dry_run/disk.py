"""The downloads of a run, and the disk space that it takes."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import constants as hub_constants

from coatt_jax.datasets.fetch.folder import PendingSource
from coatt_jax.storage import is_remote, readable

# A description, and a size in bytes or None if that is unknown.
SizeRow = tuple[str, int | None]


def describe_downloads(
    pending: Sequence[PendingSource], weights: Mapping[str, int | None]
) -> list[str]:
    rows: list[SizeRow] = [(p.source.url, p.download_bytes) for p in pending if p.download_bytes]
    rows += weights.items()
    return _format_sizes(rows) if rows else ["None"]


def describe_disk(
    pending: Sequence[PendingSource],
    weights: Mapping[str, int | None],
    outputs: Sequence[SizeRow],
    cache: Path,
) -> list[str]:
    """An archive's contents are counted at its own size, which is close for images."""
    rows: list[SizeRow] = [
        (f"Data in {directory}", sum(p.source.size for p in pending if p.directory == directory))
        for directory in dict.fromkeys(p.directory for p in pending)
    ]
    for name, size in weights.items():
        location = "a temporary file" if is_remote(name) else hub_constants.HF_HUB_CACHE
        rows.append((f"{name} in {location}", size))
    lines = _format_sizes([*rows, *outputs])
    if archive_sizes := [
        p.download_bytes for p in pending if p.source.contents and p.download_bytes
    ]:
        largest = readable(max(archive_sizes))
        lines.append(f"Before extraction, an archive takes up to {largest} until it is unpacked.")
    existing = next(path for path in (cache.absolute(), *cache.absolute().parents) if path.exists())
    return [
        *lines,
        f"This machine has {readable(shutil.disk_usage(existing).free)} free for {cache}.",
    ]


def _format_sizes(rows: Sequence[SizeRow]) -> list[str]:
    """One line for each row, then the total."""
    known = [size for _, size in rows if size is not None]
    total = ("Total" if len(known) == len(rows) else "Total of the known sizes", sum(known))
    return [
        f"{'unknown' if size is None else readable(size):>9}  {name}"
        for name, size in (*rows, total)
    ]
