import jax
import pytest


@pytest.fixture(autouse=True)
def strict_numerics():
    """No silent broadcasting between ranks, and true float32 products on accelerators too."""
    with jax.numpy_rank_promotion("raise"), jax.default_matmul_precision("highest"):
        yield
