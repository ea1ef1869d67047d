"""Worker processes that compile at the same time, and are then timed one at a time."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE
from typing import Any

ROOT = Path(__file__).parents[1]
_VARIABLE, _READY = "BENCHMARK_IN_TURNS", "ready\n"


def wait_for_turn() -> None:
    """In a worker of `run_in_turns`, blocks until no other worker is computing."""
    if _VARIABLE in os.environ:
        print(_READY, end="", flush=True)
        sys.stdin.readline()


def run_in_turns(
    commands: Mapping[str, Sequence[str]], deadline: float, turn_timeout: float
) -> dict[str, dict[str, Any]]:
    """The JSON on each worker's last line, or an "error" if it failed or ran out of time.

    `deadline` is a `time.monotonic` value. Workers that are still compiling `turn_timeout`
    seconds before it are stopped, so that the others get their turns.
    """
    environment = {**os.environ, _VARIABLE: "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    results: dict[str, dict[str, Any]] = {}
    with ExitStack() as stack:
        pool, workers = stack.enter_context(ThreadPoolExecutor(len(commands))), {}
        for name, command in commands.items():
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            process = subprocess.Popen(
                command, cwd=ROOT, env=environment, stdin=PIPE, stdout=PIPE, stderr=log, text=True
            )
            stack.callback(process.kill)
            workers[name] = process, log, pool.submit(_wait_until_ready, process)
        wait([ready for *_, ready in workers.values()], deadline - turn_timeout - time.monotonic())
        for name, (process, _, ready) in workers.items():
            if not ready.done():
                process.kill()
                results[name] = {"error": "not compiled within the time limit"}
        for name, (process, log, _) in workers.items():
            if name not in results:
                timeout = min(turn_timeout, max(deadline - time.monotonic(), 0))
                results[name] = _take_turn(process, log, timeout)
            print(name, results[name], file=sys.stderr, flush=True)
    return results


def _wait_until_ready(process: subprocess.Popen[str]) -> bool:
    """False if the process ended first."""
    assert process.stdout
    return _READY in process.stdout


def _take_turn(process: subprocess.Popen[str], log: Any, timeout: float) -> dict[str, Any]:
    try:
        output, _ = process.communicate("\n", timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        return {"error": f"not finished within {timeout:.0f} s"}
    if process.returncode:
        log.seek(0)
        return {"error": f"exit code {process.returncode}: {log.read()[-1000:]}"}
    return json.loads(output.splitlines()[-1])
