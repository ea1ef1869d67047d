"""Which floating-point type to compute in."""

import contextlib
from pathlib import Path

import jax


def has_fast_bfloat16() -> bool:
    """TPUs, GPUs from Ampere on, and from JAX 0.12 CPUs with bfloat16 instructions."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        cpu = Path("/proc/cpuinfo")
        return jax.__version_info__ >= (0, 12) and cpu.exists() and "avx512_bf16" in cpu.read_text()
    capability = str(getattr(device, "compute_capability", ""))
    return not capability.startswith(("5.", "6.", "7."))


def choose_precision(asked: str) -> str:
    if asked != "auto":
        return asked
    return "bfloat16" if has_fast_bfloat16() else "float32"


def products_in(precision: str) -> contextlib.AbstractContextManager[None]:
    """Accelerators round the inputs of float32 products unless they are told not to."""
    return jax.default_matmul_precision("highest" if precision == "float32" else "default")
