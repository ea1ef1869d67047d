"""Settings for the whole process, which the command line makes before any computation."""

import importlib.util
import os
import platform
import sys
from pathlib import Path

# Buffers up to 128 MB are reused from one heap. Larger ones go back to the kernel, since glibc
# leaves holes when it reuses them, and come again as huge pages.
_MALLOC = {"hugetlb": 1, "arena_max": 1, "mmap_threshold": 128 << 20, "trim_threshold": 256 << 20}
TUNABLES = ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items())


def restart_with_settings() -> None:
    """Starts this process again, once, with settings that are read only at the start.

    On a CPU, XLA allocates about a gigabyte for each step. By default that is faulted in 4 kB at a
    time, which adds half to the step. A `GLIBC_TUNABLES` that is set already is respected.
    Under an ASCII locale, arguments and file names are taken as UTF-8.
    """
    changes = {"PYTHONUTF8": "1"} if sys.getfilesystemencoding() == "ascii" else {}
    accelerated = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    if platform.libc_ver()[0] == "glibc" and not accelerated and "GLIBC_TUNABLES" not in os.environ:
        changes["GLIBC_TUNABLES"] = TUNABLES
    if changes.items() - os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | changes)


def cache_compilations(cache: Path) -> None:
    """Keeps compiled programs under `cache`, unless JAX has been given a folder already."""
    import jax

    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
