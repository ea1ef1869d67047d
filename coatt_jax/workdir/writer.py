"""Writes checkpoints and metrics in a background thread of the leader, in order."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from coatt_jax.devices import hosts
from coatt_jax.errors import Unavailable
from coatt_jax.storage import Folder
from coatt_jax.workdir.checkpoints import Checkpoints
from coatt_jax.workdir.history import History, HistoryFiles

# An epoch's end is saved if the work since the last save took this many times as long as a save.
WORK_PER_SAVE = 20
# In a bucket, the history's rows are buffered and written at this interval.
BUCKET_FLUSH_SECONDS = 10.0
# Cloud Storage accepts one write a second to an object. A final flush waits for this long.
OBJECT_WRITE_SECONDS = 1.0


class Writer(ThreadPoolExecutor):
    """A failed write is raised by the next call. Leaving a `with` block finishes the writes.

    An `outage` is kept for `finish` instead, so that all hosts can first stop at one step.
    """

    def __init__(
        self, workdir: Folder, save_seconds: float, check: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(max_workers=1)
        self._history, self.checkpoints = HistoryFiles(workdir), Checkpoints(workdir)
        self._save_seconds, self._check = save_seconds, check
        self._last_save = time.monotonic()
        self._pending: list[Future[None]] = []
        self._latest_save: Future[None] | None = None
        self._is_bucket = workdir.local is None
        self._buffered: tuple[History, int] | None = None  # With its count of new rows.
        self._flush_queued_at = self._flush_finished_at = -math.inf
        self.outage: Unavailable | None = None

    def __exit__(self, *exception: Any) -> None:
        """Keeps the buffered rows of a run that fails, without masking its exception."""
        if not self.outage:
            self._flush_history()
        self.shutdown()

    def _submit_write(self, write: Callable[[], None]) -> Future[None] | None:
        def checked() -> None:
            try:
                self._check()
                write()
            except Unavailable as error:
                self.outage = error

        if not hosts.is_leader():
            return None
        self._pending.append(self.submit(checked))
        return self._pending[-1]

    def wait(self) -> None:
        while self._pending:
            self._pending.pop(0).result()

    def finish(self) -> None:
        """Writes the buffered rows, waits for all writes, and raises the error of any."""
        self._flush_history()
        self.wait()
        if self.outage:
            raise self.outage

    def log(self, history: History, new_rows: int = 1) -> None:
        while self._pending and self._pending[0].done():
            self._pending.pop(0).result()
        self._buffered = list(history), new_rows + (self._buffered[1] if self._buffered else 0)
        if not self._is_bucket or time.monotonic() - self._flush_queued_at > BUCKET_FLUSH_SECONDS:
            self._flush_history()

    def _flush_history(self) -> None:
        if self._buffered is None:
            return
        (history, new_rows), self._buffered = self._buffered, None

        def write() -> None:
            if self._is_bucket:
                earliest = self._flush_finished_at + OBJECT_WRITE_SECONDS
                time.sleep(max(0.0, earliest - time.monotonic()))
            self._history.write(history, new_rows)
            self._flush_finished_at = time.monotonic()

        self._flush_queued_at = time.monotonic()
        self._submit_write(write)

    def save(self, step: int, arrays: Any, history: History) -> None:
        """Waits for the previous save, so that at most one copy of the state is queued."""
        self.wait()
        self._last_save = time.monotonic()
        self._latest_save = self._submit_write(lambda: self.checkpoints.save(step, arrays, history))

    def save_is_due(self) -> bool:
        return time.monotonic() - self._last_save > self._save_seconds

    def can_afford_a_save(self) -> bool:
        if self._latest_save and not self._latest_save.done():
            return False
        cost = self.checkpoints.seconds_to_save
        return time.monotonic() - self._last_save > WORK_PER_SAVE * cost
