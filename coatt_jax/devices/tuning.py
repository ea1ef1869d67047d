"""The one switch between a kernel's plain form and its forms for a CPU or a GPU.

`kernel_platform` is None, which selects the plain forms, unless one of our own jobs is being
traced. The other forms have hand-written gradients or none, so they do not support every
transformation. A TPU uses the plain forms.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

kernel_platform = jax.make_user_context(None)

COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # By default, XLA leaves a CPU's 512-bit vectors unused.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    "gpu": {
        # No atomic additions and no autotuning, whose choice of algorithm varies between runs.
        "xla_gpu_deterministic_ops": True,
        # cuBLAS chooses its kernels by heuristics. Triton's are fast only when autotuned.
        "xla_gpu_enable_triton_gemm": False,
        # Merging products that share an operand would copy their large gradients to join them.
        "xla_gpu_dot_merger_threshold_mb": 0,
    },
}


def for_this_device(
    function: Callable[..., Any], platform: str | None = None
) -> Callable[..., Any]:
    """`function`, traced with the kernel forms of `platform`, by default JAX's default backend.

    A `kernel_platform` that the caller has set takes precedence.
    """

    @functools.wraps(function)
    def switched(*arguments: Any) -> Any:
        with kernel_platform(kernel_platform.value or platform or jax.default_backend()):
            return function(*arguments)

    return switched


def compiled(
    function: Callable[..., Any],
    wide_vectors: bool = True,
    platform: str | None = None,
    **options: Any,
) -> Any:
    """`jax.jit` for our own jobs, with the kernel forms and compiler options of `platform`."""
    platform = platform or jax.default_backend()
    compiler = COMPILER_OPTIONS.get(platform) if wide_vectors or platform != "cpu" else None
    return jax.jit(for_this_device(function, platform), compiler_options=compiler, **options)


def compiled_for_one_use(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with little optimisation on a CPU, where that can take most of the time."""
    platform = jax.default_backend()
    hasty = {"xla_backend_optimization_level": 1}
    compiler = hasty if platform == "cpu" else COMPILER_OPTIONS.get(platform)
    return jax.jit(function, compiler_options=compiler, **options)


def compile_on_first_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """`compiled` as a module-level decorator, which must not start a backend on import."""
    get_program = functools.cache(functools.partial(compiled, function, wide_vectors=False))
    return functools.wraps(function)(lambda *arguments: get_program()(*arguments))


class Kernel:
    """A plain function. `@its_name.register(*platforms)` adds a form with the same results."""

    def __init__(self, plain: Callable[..., Any]) -> None:
        self.plain = plain
        self.forms: dict[str, Callable[..., Any]] = {}
        functools.update_wrapper(self, plain)

    def register(self, *platforms: str) -> Callable[[Any], Any]:
        def add_form(function: Any) -> Any:
            self.forms |= dict.fromkeys(platforms, function)
            return function

        return add_form

    def __call__(self, *arguments: Any) -> Any:
        return self.forms.get(kernel_platform.value, self.plain)(*arguments)
