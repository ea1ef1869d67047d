"""Keeps a second run out of a live workdir."""

import contextlib
from collections.abc import Iterator

from coatt_jax import locks
from coatt_jax.storage import Folder

NAME = ".claim"


@contextlib.contextmanager
def claim(workdir: Folder) -> Iterator[locks.Check]:
    """Holds the workdir. It yields a check to make before writing, which fails if it was lost."""
    refusal = f"Another run is using {workdir}. Stop it, or choose another --workdir."
    with locks.hold(workdir, NAME, refusal) as check:
        if disk := workdir.local:
            for partial in [*disk.glob(".*.partial"), *disk.glob("model/**/.*.partial")]:
                partial.unlink(missing_ok=True)  # Whoever was writing it held this claim.
        yield check
