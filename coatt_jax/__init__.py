"""Visual question answering with hierarchical co-attention and ABC-CNN.

`train`, `evaluate` and `load` are the commands as functions. The Flax modules are in `models`.
"""

from typing import TYPE_CHECKING, Any

from coatt_jax.errors import UserError

if TYPE_CHECKING:
    from coatt_jax.api import Run, evaluate, load, train

__all__ = ["Run", "UserError", "evaluate", "load", "train"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the package and `coatt --help` start without JAX."""
    if name not in __all__:
        raise AttributeError(f"module 'coatt_jax' has no attribute {name!r}")
    from coatt_jax import api

    return getattr(api, name)
