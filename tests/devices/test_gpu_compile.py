"""Each program compiles for an H100, at a small size, with XLA's own GPU compiler."""

import json
import sys

import jax
import pytest

from benchmarks.gpu_compile import BACKBONES, MODELS
from tests.cli import finish, start

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the GPU compiler is built for Linux"),
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="the other tests use the device"),
]


def compile_for_h100(*flags):
    output = finish(start("--small", *flags, module="benchmarks.gpu_compile")).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_no_step_has_a_loop_or_adds_in_a_varying_order():
    programs = compile_for_h100("--all")
    assert len(programs) == 2 * len(MODELS) + len(BACKBONES)
    for program in programs:
        assert program["launch_count"] > 0, program
        assert program["loop_count"] == program["adding_scatter_count"] == 0, program


def test_a_dispatch_on_two_gpus_has_only_its_own_loop():
    (program,) = compile_for_h100("--model=lstm_qi", "--task=dispatch", "--devices=2")
    assert (program["loop_count"], program["scatter_count"]) == (1, 0)
