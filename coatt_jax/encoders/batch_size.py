"""How many images an accelerator encodes at once."""

from collections.abc import Sequence

from coatt_jax.encoders.loading import BackboneSpec

# Upper estimates of one image's working memory in float32. VGG's first block keeps two maps of 64
# channels at full size, and as much again is allowed for the convolution's workspace. Attention
# keeps up to three arrays of 16 heads.
BYTES_PER_PIXEL = 2 * 2 * 64 * 4
BYTES_PER_REGION_PAIR = 3 * 16 * 4
# The rest is for the weights and for the inputs and outputs of other batches.
DEVICE_MEMORY_FRACTION = 0.5
# For an allocator that reports no memory statistics.
DEFAULT_FREE_BYTES = 8 << 30
# Pixels and features of one batch over all devices. The host holds a few batches.
MAX_HOST_BYTES = 512 << 20
MAX_IMAGES_PER_DEVICE = 256


def choose_images_per_device(
    backbones: Sequence[BackboneSpec], feature_bytes: int, device_count: int, free_bytes: int
) -> int:
    """The largest power of two within the bounds above, and at least 1.

    `feature_bytes` is the size of one image's features, and `free_bytes` is per device.
    """
    pixel_count = sum(backbone.image_size**2 for backbone in backbones)
    region_pair_count = sum(backbone.grid**4 for backbone in backbones)
    working_bytes = BYTES_PER_PIXEL * pixel_count + BYTES_PER_REGION_PAIR * region_pair_count
    limit = min(
        int(DEVICE_MEMORY_FRACTION * (free_bytes or DEFAULT_FREE_BYTES)) // working_bytes,
        MAX_HOST_BYTES // (device_count * (3 * pixel_count + feature_bytes)),
        MAX_IMAGES_PER_DEVICE,
    )
    return 1 << (max(1, limit).bit_length() - 1)
