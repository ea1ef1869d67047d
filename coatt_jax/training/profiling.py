"""A `jax.profiler` trace in the workdir."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from coatt_jax.devices import hosts
from coatt_jax.storage import Folder

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def record_trace(workdir: Folder) -> Iterator[None]:
    """Traces the leader into `plugins/profile/`, where TensorBoard and XProf look for traces.

    The trace is written to a local directory first, since `workdir` may be in a bucket.
    """
    if not hosts.is_leader():
        yield
        return
    with tempfile.TemporaryDirectory() as directory:
        with jax.profiler.trace(directory):
            yield
        for path in Path(directory).rglob("*"):
            if path.is_file():
                target = workdir / str(path.parent.relative_to(directory))
                target.write(path.name, path.read_bytes())
    _log.info("Wrote a profiler trace to %s", workdir / "plugins/profile")
