"""From a checkpoint's config to its module, its preprocessing and its parameters."""

import dataclasses
import re
from typing import Any

import jax
import numpy as np
from PIL import Image

from coatt_jax.encoders import resnet, vgg
from coatt_jax.encoders.base import Backbone, Params
from coatt_jax.encoders.dinov2 import Dinov2
from coatt_jax.encoders.patches import Patches
from coatt_jax.encoders.siglip import Siglip, tower_sizes
from coatt_jax.encoders.transformer import Sizes
from coatt_jax.encoders.weights import CHOICES, CONFIG, PREPROCESSOR, Checkpoint
from coatt_jax.errors import UserError

PATCHES = Checkpoint("patches", "")

# For each of transformers' model types, settings that change the network but not always its
# tensors' shapes, with the one value that the modules here implement.
_REQUIRED: dict[str, dict[str, Any]] = {
    "resnet": {
        "hidden_act": "relu",
        "embedding_size": 64,
        "downsample_in_first_stage": False,
        "downsample_in_bottleneck": False,
    },
    "siglip": {"hidden_act": "gelu_pytorch_tanh"},
    "dinov2": {"hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True},
}


@dataclasses.dataclass(frozen=True)
class BackboneSpec(Checkpoint):
    """A checkpoint, how images are prepared for it, and the map that it gives."""

    image_size: int
    grid: int
    channels: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str


def describe(name: str, image_size: int) -> BackboneSpec:
    """Reads a backbone's config, but not its weights. An `image_size` of 0 is its own."""
    checkpoint = PATCHES if name == PATCHES.name else Checkpoint.find(name)
    try:
        module = build(checkpoint)
        mean, std, interpolation = _preprocessing(checkpoint)
    except KeyError as error:
        raise UserError(f"The config of {name} lacks {error}. {CHOICES}") from error
    size = image_size or module.image_size
    return BackboneSpec(
        checkpoint.name,
        checkpoint.revision,
        size,
        compute_grid(name, size, module.stride),
        module.channels,
        tuple(mean),
        tuple(std),
        interpolation,
    )


def compute_grid(name: str, image_size: int, stride: int) -> int:
    """The regions along one side of the map of the backbone `name`."""
    if image_size % stride:
        raise UserError(
            f"--config.features.image_size={image_size} is not a multiple of {stride}, "
            f"the side of one region of {name}."
        )
    return image_size // stride


def build(checkpoint: Checkpoint) -> Backbone:
    """The module that a checkpoint was trained as. Variants that differ in any way are refused."""
    if checkpoint.name == PATCHES.name:
        return Patches()
    config = checkpoint.json(CONFIG)
    kind = config.get("architecture") or config.get("model_type")
    config = config.get("vision_config", config)
    required = {"model_args": {}, **_REQUIRED.get(str(kind), {})}
    if odd := [key for key, value in required.items() if config.get(key, value) != value]:
        kind = f"{kind} with {odd[0]}={config[odd[0]]}"
    if kind in vgg.DEPTHS:
        return vgg.VGG(vgg.DEPTHS[kind])
    if kind in resnet.LAYOUTS:
        return resnet.ResNet(*resnet.LAYOUTS[kind])
    if kind == "resnet":
        layout = (tuple(config["depths"]), config["layer_type"] == "bottleneck")
        module = resnet.ResNet(*layout, timm_names=False)
        if config["hidden_sizes"] == [module.channels >> shift for shift in (3, 2, 1, 0)]:
            return module
        kind = f"resnet with hidden_sizes={config['hidden_sizes']}"
    if kind == "siglip":
        patch_size, image_size = config.get("patch_size", 16), config.get("image_size", 224)
        return Siglip(tower_sizes(config), patch_size, image_size)
    if kind == "dinov2":
        sizes = Sizes(
            width=config["hidden_size"],
            depth=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            hidden=int(config["hidden_size"] * config["mlp_ratio"]),
            epsilon=config["layer_norm_eps"],
            tanh_gelu=False,
        )
        return Dinov2(sizes, config["patch_size"])
    raise UserError(f"{checkpoint.name} is an unsupported network ({kind}). {CHOICES}")


def load(spec: BackboneSpec, precision: str) -> tuple[Backbone, Params]:
    """The module and its parameters, as NumPy arrays of type `precision`."""
    module = build(spec)
    if isinstance(module, Patches):
        return module, {}
    tensors = spec.tensors()
    params = module.convert(tensors, spec.grid)
    if extra := sorted(name for name in tensors.unread if not re.match(module.spare, name)):
        raise tensors.mismatch(f"{extra[0]} has no place in the network")
    return module, cast(params, precision)


def cast(params: Params, precision: str) -> Params:
    """Narrowing each tensor before it is transposed in memory is the faster order."""
    return jax.tree.map(lambda x: np.ascontiguousarray(x.astype(precision, copy=False)), params)


def _preprocessing(checkpoint: Checkpoint) -> tuple[list[float], list[float], str]:
    """The mean and deviation of pixels scaled to [0, 1], and Pillow's name for the filter."""
    if checkpoint == PATCHES:
        return [128 / 255] * 3, [128 / 255] * 3, "BILINEAR"
    config = checkpoint.json(CONFIG)
    if "architecture" in config:
        timm = config.get("pretrained_cfg", config)
        return timm["mean"], timm["std"], timm["interpolation"].upper()
    config = checkpoint.json(PREPROCESSOR)
    return config["image_mean"], config["image_std"], Image.Resampling(config["resample"]).name
