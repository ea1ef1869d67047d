"""One row for each finished epoch, as `metrics.jsonl` and as TensorBoard events."""

import json
import os
import tempfile
import time
from pathlib import Path

from coatt_jax.storage import Folder

History = list[dict[str, float]]
METRICS = "metrics.jsonl"
CHARTED = ("loss", "train_accuracy", "val_accuracy", "questions_per_second")


class HistoryFiles:
    """One attempt's writing. `metrics.jsonl` is rewritten, so a repeated epoch is there once."""

    def __init__(self, workdir: Folder) -> None:
        self.workdir, self._scratch = workdir, tempfile.TemporaryDirectory()
        self._events = Path(
            workdir.local or self._scratch.name, f"events.out.tfevents.{time.time():.6f}.coatt"
        )
        self._event_count: int | None = None  # Rows that have an event, from any attempt.

    def write(self, history: History, new_rows: int) -> None:
        """The last `new_rows` rows are new since the previous call, or since the checkpoint."""
        if self._event_count is None:
            # An attempt that was killed may have checkpointed rows that it had not yet written.
            restored_count = len(history) - new_rows
            self._event_count = restored_count and min(restored_count, self._count_stored_rows())
        if rows := history[self._event_count :]:
            self._append_events(rows)
            self._event_count = len(history)
        if not self.workdir.local and self._events.exists():
            self.workdir.write(self._events.name, self._events.read_bytes())
        # Written last, so that every row in it has an event.
        self.workdir.write(METRICS, "".join(f"{json.dumps(row)}\n" for row in history).encode())

    def _count_stored_rows(self) -> int:
        return self.workdir.read(METRICS).count(b"\n") if self.workdir.exists(METRICS) else 0

    def _append_events(self, rows: History) -> None:
        unset = {"CRC32C_SW_MODE"} - os.environ.keys()  # Importing tensorboardX sets it.
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        for name in unset:
            os.environ.pop(name, None)
        writer = RecordWriter(f"{self._scratch.name}/records")
        for row in rows:
            event = Event(step=int(row["step"]), wall_time=row["time"])
            for tag in CHARTED:
                event.summary.value.add(tag=tag, simple_value=row[tag])
            writer.write(event.SerializeToString())
        writer.close()
        self._events.parent.mkdir(parents=True, exist_ok=True)
        with self._events.open("ab") as file:  # In place, since TensorBoard keeps it open.
            file.write(Path(writer.path).read_bytes())
