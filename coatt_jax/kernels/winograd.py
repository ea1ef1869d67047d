"""3 × 3 convolution by Winograd's F(2 × 2, 3 × 3), as set out by Lavin and Gray (2016).

Each 4 × 4 tile of the input gives 2 × 2 outputs for 16 multiplications in place of 36. The
transforms around the 16 matrix products only add and subtract, in float32.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)


def transform_kernel(kernel: np.ndarray) -> list[np.ndarray]:
    """[3, 3, in, out] to one [in, out] matrix for each place in a tile."""
    return list(np.tensordot(np.kron(_G, _G), kernel.reshape(9, *kernel.shape[2:]), axes=1))


@jax.jit  # Layers of one shape are traced once.
def convolve(x: jax.Array, matrices: Sequence[jax.Array]) -> jax.Array:
    """Convolves [batch, height, width, in] at stride 1, keeping its size. Returns float32."""
    batch, height, width, channels = x.shape
    rows, columns = -(-height // 2), -(-width // 2)
    x = jnp.pad(x, ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0)))
    x = x.reshape(batch, rows + 1, 2, columns + 1, 2, channels)
    tile = [
        x[:, i // 2 : i // 2 + rows, i % 2, j // 2 : j // 2 + columns, j % 2].astype(jnp.float32)
        for i in range(4)
        for j in range(4)
    ]
    tile = _both_ways(lambda a, b, c, d: (a - c, b + c, c - b, b - d), tile)
    products = [
        (place.astype(x.dtype).reshape(-1, channels) @ matrix)
        .astype(jnp.float32)
        .reshape(batch, rows, 1, columns, 1, -1)
        for place, matrix in zip(tile, matrices, strict=True)
    ]
    y = _both_ways(lambda a, b, c, d: (a + b + c, b - c - d), products)
    # Interleaving by selection, unlike stacking, fuses with whatever follows.
    left = np.array([[True], [False]])
    top = left[..., None, None]
    output = jnp.where(top, jnp.where(left, y[0], y[1]), jnp.where(left, y[2], y[3]))
    return output.reshape(batch, 2 * rows, 2 * columns, -1)[:, :height, :width]


def _both_ways(transform: Callable[..., tuple], tile: list[jax.Array]) -> list[jax.Array]:
    """Transforms each column of a row-major 4 × 4 tile, then each row of the result."""
    columns = [transform(*tile[column::4]) for column in range(4)]
    return [place for row in zip(*columns, strict=True) for place in transform(*row)]
