"""Each side of a comparison runs in a process of its own."""

import functools
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.turns import ROOT
from coatt_jax.devices.process import TUNABLES


@functools.cache
def equal_terms() -> tuple[str, dict[str, str]]:
    """PyTorch's `--dtype` and environment: the type and the allocator that our side gets."""
    ask = "from coatt_jax.devices.precision import choose_precision as c; print(c('auto'))"
    dtype = output(sys.executable, "-c", ask).strip()  # Not here: JAX would hold an accelerator.
    return f"--dtype={dtype}", {"GLIBC_TUNABLES": TUNABLES, **os.environ}


def output(
    *command: object, timeout: float | None = None, environment: dict[str, str] | None = None
) -> str:
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def figures(
    module: str, *flags: object, python: str = sys.executable, **options: Any
) -> dict[str, Any]:
    """The last line that a benchmark module prints."""
    line = output(python, "-m", f"benchmarks.{module}", *flags, **options).splitlines()[-1]
    print(line, file=sys.stderr, flush=True)
    return json.loads(line)


def torch_figures(module: str, *flags: object, **options: Any) -> dict[str, Any]:
    dtype, environment = equal_terms()
    return figures(module, *flags, dtype, environment=environment, **options)


def coatt(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "coatt_jax.main", *map(str, arguments)]


def wall_seconds(command: list[str]) -> float:
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


@contextmanager
def running_until(command: list[str], pattern: str) -> Iterator[str]:
    """Starts a command, and yields the first match of `pattern` in its log."""
    every_step = {**os.environ, "TQDM_MININTERVAL": "0"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=every_step) as process:
        try:
            assert process.stderr is not None
            yield next(found[0] for line in process.stderr if (found := re.search(pattern, line)))
        finally:
            process.kill()
