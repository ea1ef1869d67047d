"""Runs the command line in a process of its own."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bucket import PYTHON_WITH_BUCKET

ROOT = Path(__file__).parents[1]
# Processes share their compiled programs, whichever cache_dir they have.
_compiled = tempfile.TemporaryDirectory()
COMPILED = {"JAX_COMPILATION_CACHE_DIR": _compiled.name}
# A run of a few seconds, with dropout on.
TINY = [
    "--config=quickstart",
    "--config.data.scenes=60",
    "--config.model.width=8",
    "--config.model.hidden=8",
    "--config.model.dropout=0.5",
    "--config.train.batch_size=30",
    "--config.train.epochs=20",
]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def start(*arguments, devices=0, env=None, module="coatt_jax.main", **options):
    """On this machine's own device, or on so many `devices` that the CPU simulates."""
    simulated = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)} if devices else {}
    in_bucket = any("bucket://" in str(argument) for argument in arguments)
    python = PYTHON_WITH_BUCKET if in_bucket else [sys.executable, "-m"]
    return subprocess.Popen(
        [*python, module, *map(str, arguments)],
        env={**COMPILED, **os.environ, **simulated, **(env or {})},
        **{
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "cwd": ROOT,
            **options,
        },
    )


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == code, err
    return subprocess.CompletedProcess(process.args, code, out, err)


def coatt(*arguments, code=0, **options):
    return finish(start(*arguments, **options), code)
