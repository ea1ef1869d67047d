"""A cache of rows parsed from large files."""

import contextlib
import gc
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from coatt_jax.hashes import digest
from coatt_jax.storage import atomic_file, local_cache, remove_partials

Rows = list[list[Any]]

_VERSION = 1  # Raise it whenever a reader's rows change their meaning.


def cached_rows(
    cache_dir: str,
    files: Sequence[Path],
    parse: Callable[[], Rows],
    *,
    options: Sequence[Any] = (),
    usable: Callable[[Rows], bool] = bool,
    write_cache: bool = True,
) -> Rows:
    """What `parse` gives, remembered until `options` or a file's size or time changes."""
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = digest(json.dumps([_VERSION, stamps, options]).encode())[:24]
    path = local_cache(cache_dir) / "parsed" / f"{key}.json"
    with contextlib.suppress(FileNotFoundError, ValueError):
        if usable(rows := json.loads(path.read_bytes())):
            return rows
    rows = parse()
    if write_cache:
        remove_partials(path.parent)
        with atomic_file(path) as file:
            file.write(json.dumps(rows, separators=(",", ":")).encode())
    return rows


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Stops the garbage collector from walking millions of new rows again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
