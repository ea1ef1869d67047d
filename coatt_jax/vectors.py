"""Directions, in NumPy."""

import numpy as np

FEW_ROWS = 8
MAX_COVARIANCE_WIDTH = 2048  # Wider vectors are decomposed through their Gram matrix.


def unit(x: np.ndarray, shortest: float = 1e-6) -> np.ndarray:
    """Of unit length along the last axis, unless they are so short as to be rounding errors."""
    return x / np.linalg.norm(x, axis=-1, keepdims=True).clip(shortest)


def own_parts(vectors: np.ndarray, context: float) -> np.ndarray:
    """Each one's direction, once that share of their mean is taken from it."""
    vectors = vectors.astype(np.float32)
    return unit(vectors - context * vectors.mean(0))


def compute_principal_components(vectors: np.ndarray, count: int) -> np.ndarray:
    """[width, at most `count`]: the leading right singular vectors of `vectors`."""
    if vectors.shape[1] > MAX_COVARIANCE_WIDTH:
        values, left = (x[..., ::-1][..., :count] for x in np.linalg.eigh(vectors @ vectors.T))
        is_nonzero = values > 1e-5 * values[0]
        return vectors.T @ (left * is_nonzero / np.sqrt(values.clip(1e-30)))
    return np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :count]


def dots(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`rows @ others.T`. A few rows avoid BLAS, whose threads would spin on and slow XLA's down."""
    return np.einsum("ik,jk->ij", rows, others, optimize=len(rows) > FEW_ROWS)
