"""The `coatt` command: its signals, its log and its exit codes."""

import errno
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence

from coatt_jax.commands import flags
from coatt_jax.commands.dispatch import dispatch
from coatt_jax.devices import process
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.errors import EXIT_RESUMABLE, Stopped, UserError


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)


def main(arguments: Sequence[str], stop: StopRequest | None = None) -> int:
    """Runs a command. Returns 0 if it finished, 75 if it can be resumed, and 1 if it failed."""
    try:
        if not arguments or {"--help", "-h"} & set(arguments):
            print(flags.usage())
            return 0 if arguments else 1
        for piece in dispatch(*flags.parse(arguments), stop or StopRequest()):
            print(piece, end="", flush=True)
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        return EXIT_RESUMABLE
    except (UserError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        remedy = ". Free some space, and run the same command again." if full else ""
        print(f"Error: {error}{remedy}", file=sys.stderr)
        return 1
    return 0


def run() -> None:
    process.restart_with_settings()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if not sys.stderr.isatty():  # A log file keeps every redraw. tqdm reads this when imported.
        os.environ.setdefault("TQDM_MININTERVAL", "10")
    stop = StopRequest()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda sent, _: stop.ask(impatient=sent == signal.SIGINT))
    log = logging.getLogger("coatt_jax")
    log.addHandler(_AboveProgressBars())
    log.setLevel(logging.INFO)
    log.propagate = False
    # A failed write comes back as one error. Orbax's threads and gcsfs would each log it too.
    for name in ("absl", "asyncio", "concurrent.futures", "gcsfs"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    try:
        code = main(sys.argv[1:], stop)
    except Exception:
        traceback.print_exc()
        code = 1
    if code == 1:
        os._exit(code)  # An orderly exit would wait for the other hosts, which wait for this one.
    sys.exit(code)


if __name__ == "__main__":
    run()
