"""What every backbone provides."""

from typing import Any, ClassVar

import flax.linen as nn

from coatt_jax.encoders.weights import Tensors

Params = dict[str, Any]


class Backbone(nn.Module):
    """Maps normalised images [batch, size, size, 3] to features [batch, grid, grid, channels].

    Products run in the type of the parameters, which the images must share.
    """

    # Matches the checkpoint's tensors that play no part in the features, such as a classifier.
    spare: ClassVar[str] = ""
    channels: ClassVar[Any]
    stride: ClassVar[Any] = 32  # The side of one region, in pixels.
    image_size: ClassVar[Any] = 448  # What images are stretched to, unless the user says otherwise.

    @nn.nowrap
    def convert(self, tensors: Tensors, grid: int) -> Params:
        """This module's parameters, for images of `grid` × `grid` regions."""
        raise NotImplementedError
