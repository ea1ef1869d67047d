"""A backbone without weights, for generated scenes: a region's features are its pixels."""

import jax

from coatt_jax.encoders.base import Backbone


def split_patches(images: jax.Array, side: int) -> jax.Array:
    """[batch, size, size, 3] to [batch, grid, grid, side × side × 3]."""
    batch, grid = len(images), images.shape[1] // side
    patches = images.reshape(batch, grid, side, grid, -1).swapaxes(2, 3)
    return patches.reshape(batch, grid, grid, -1)


class Patches(Backbone):
    channels, stride, image_size = 3 * 16**2, 16, 64

    def __call__(self, images: jax.Array) -> jax.Array:
        return split_patches(images, self.stride)
