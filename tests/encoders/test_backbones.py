import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from coatt_jax.encoders import resnet, vgg
from coatt_jax.encoders.dinov2 import Dinov2
from coatt_jax.encoders.patches import Patches
from coatt_jax.encoders.siglip import Siglip
from coatt_jax.encoders.transformer import Sizes
from tests.models.harness import jit
from tests.transformations import check_transformations, random_weights

SIZES = Sizes(width=32, depth=1, heads=2, hidden=64, epsilon=1e-6, tanh_gelu=True)
BACKBONES = {
    "vgg": (vgg.VGG((1, 1, 1, 1, 1)), 14),
    "basic_resnet": (resnet.ResNet((1, 1, 1, 1), False), 14),
    "bottleneck_resnet": (resnet.ResNet((1, 1, 1, 1), True), 14),
    "siglip": (Siglip(SIZES), 14),
    "dinov2": (Dinov2(SIZES), 16),
    "patches": (Patches(), 4),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_lowers_for_accelerators(name):
    module, grid = BACKBONES[name]
    images = jax.ShapeDtypeStruct((2, module.image_size, module.image_size, 3), jnp.bfloat16)
    shapes = jax.eval_shape(functools.partial(module.init, jax.random.key(0)), images)
    params = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, jnp.bfloat16), shapes)
    exported = jax.export.export(jax.jit(module.apply), platforms=["tpu", "cuda"])(params, images)
    assert exported.out_avals[0].shape == (2, grid, grid, module.channels)
    convolves = isinstance(module, vgg.VGG | resnet.ResNet)
    assert ("stablehlo.convolution" in exported.mlir_module()) == convolves


@pytest.mark.parametrize("name", BACKBONES)
def test_works_under_every_transformation(name):
    side = 2 * BACKBONES[name][0].stride
    images = np.random.default_rng(0).normal(size=(1, side, side, 3))
    check_transformations(BACKBONES[name][0], np.float32(images))


@pytest.mark.parametrize("name", ["vgg", "basic_resnet"])
def test_a_saliency_map_in_bfloat16_is_not_zero(name):
    module, images = BACKBONES[name][0], jnp.ones((1, 32, 32, 3), jnp.bfloat16)
    params = jax.tree.map(jnp.bfloat16, random_weights(module, images))
    gradient = jit(jax.grad(lambda x, p: module.apply(p, x).astype(jnp.float32).sum()))(
        images, params
    )
    assert np.count_nonzero(gradient) > 100
