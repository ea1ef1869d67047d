"""Photos to region features, through one backbone or several joined by channel."""

import contextlib
import dataclasses
import json
import math
import threading
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ScopeParamShapeError
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import Image

from coatt_jax.devices.mesh import data_mesh, free_bytes
from coatt_jax.devices.precision import products_in
from coatt_jax.devices.tuning import compiled, for_this_device
from coatt_jax.encoders import loading
from coatt_jax.encoders.base import Backbone, Params
from coatt_jax.encoders.batch_size import choose_images_per_device
from coatt_jax.encoders.loading import BackboneSpec
from coatt_jax.encoders.transformer import VisionTransformer
from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.storage import Folder

# Raise this with any change to how a photo becomes features, so that stored ones are not reused.
PREPROCESSING_VERSION = 1
MAX_IMAGE_SIZE = 2048

Pixels = tuple[np.ndarray, ...]


@dataclasses.dataclass(frozen=True)
class EncoderSpec:
    """All that decides an image's features."""

    backbones: tuple[BackboneSpec, ...]
    grid: int
    precision: str
    version: int = PREPROCESSING_VERSION
    layer_count: int = 0  # The mean token of so many transformer layers follows the regions.

    @property
    def channels(self) -> int:
        return sum(backbone.channels for backbone in self.backbones)

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid**2 + self.layer_count, self.channels

    @property
    def fingerprint(self) -> str:
        """Changes whenever features would. A folder counts by its content, not by its path."""
        identity = self._with_folders(lambda index, backbone: "").to_json()
        return digest(json.dumps(identity, sort_keys=True).encode(), 16)

    def to_json(self) -> dict[str, Any]:
        fields = json.loads(json.dumps(dataclasses.asdict(self)))
        if not self.layer_count:  # The fingerprints of stores without layer means omit the key.
            del fields["layer_count"]
        return fields

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "EncoderSpec":
        backbones = tuple(
            BackboneSpec(**{**entry, "mean": tuple(entry["mean"]), "std": tuple(entry["std"])})
            for entry in value["backbones"]
        )
        return cls(**{**value, "backbones": backbones})

    def bundle(self, folder: Folder) -> "EncoderSpec":
        """Copies folder backbones into `folder`. Save the result there, and `locate` it later."""

        def copy(index: int, backbone: BackboneSpec) -> str:
            backbone.copy_to(folder / f"backbone{index}")
            return f"backbone{index}"

        return self._with_folders(copy)

    def locate(self, folder: Folder) -> "EncoderSpec":
        """Points a bundled spec at the copies in `folder`, wherever that now is."""
        return self._with_folders(lambda index, _: f"{folder.local or folder}/backbone{index}")

    def _with_folders(self, name: Callable[[int, BackboneSpec], str]) -> "EncoderSpec":
        backbones = tuple(
            dataclasses.replace(each, name=name(index, each)) if each.is_folder else each
            for index, each in enumerate(self.backbones)
        )
        return dataclasses.replace(self, backbones=backbones)


def split_backbones(backbone: str) -> list[str]:
    """The names that `backbone` joins with +. An existing directory's path is one name."""
    names = [backbone] if Path(backbone).expanduser().is_dir() else backbone.split("+")
    return [name.strip() for name in names]


def resolve(
    backbone: str, *, image_size: int = 0, grid: int = 0, precision: str, layer_means: bool = False
) -> EncoderSpec:
    """Pins `backbone`, a name or several joined by +, without loading any weights.

    `layer_means` applies only to a single vision transformer.
    """
    if not 0 <= image_size <= MAX_IMAGE_SIZE:
        raise UserError(f"--config.features.image_size must be from 0 to {MAX_IMAGE_SIZE}.")
    backbones = tuple(loading.describe(name, image_size) for name in split_backbones(backbone))
    finest = max(each.grid for each in backbones)
    if not 0 <= grid <= finest:
        raise UserError(
            f"{backbone} gives {finest} × {finest} regions, so --config.features.grid must be "
            f"from 0 to {finest}. For more, raise --config.features.image_size."
        )
    module = loading.build(backbones[0]) if layer_means and len(backbones) == 1 else None
    layer_count = module.sizes.depth if isinstance(module, VisionTransformer) else 0
    return EncoderSpec(backbones, grid or backbones[0].grid, precision, layer_count=layer_count)


class Encoder:
    """Runs a spec on this host's devices. Weights are loaded by the first call to `encode`."""

    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        self._devices = devices = jax.local_devices()
        self.batch_size = len(devices)
        self._dispatch_lock: contextlib.AbstractContextManager = contextlib.nullcontext()
        if jax.default_backend() != "cpu":
            self.batch_size *= choose_images_per_device(
                spec.backbones,
                feature_bytes=2 * math.prod(spec.shape),
                device_count=len(devices),
                free_bytes=free_bytes(data_mesh(devices)),
            )
            # Each concurrent dispatch would allocate its own working memory.
            self._dispatch_lock = threading.Lock()
        self._programs: dict[int, Callable[[list[np.ndarray]], jax.Array]] = {}
        self._loading = threading.Lock()

    def pixels(self, image: Image.Image) -> Pixels:
        """An RGB image stretched to each backbone's size, as uint8. Safe in any thread."""
        return tuple(
            np.asarray(image.resize((each.image_size,) * 2, Image.Resampling[each.interpolation]))
            for each in self.spec.backbones
        )

    def encode(self, pixels: Sequence[Pixels]) -> np.ndarray:
        """Features [images, regions, channels] in bfloat16, for any number of images."""
        output = np.empty((len(pixels), *self.spec.shape), jnp.bfloat16)
        size = max(1, min(len(pixels), self.batch_size))
        batches = (self._start(pixels[i : i + size], size) for i in range(0, len(pixels), size))
        # `pairwise` dispatches the next batch before this one is copied to the host.
        for index, (batch, _) in enumerate(pairwise(chain(batches, [None]))):
            rows = output[index * size : (index + 1) * size]
            rows[:] = np.asarray(batch)[: len(rows)]
        return output

    def encode_batch(self, pixels: Sequence[Pixels], padded_count: int) -> np.ndarray:
        """Like `encode` for 1 to `padded_count` images, but read-only, with no copy on the host.

        Calls with the same `padded_count`, at most `batch_size`, share one compiled program.
        """
        return np.asarray(self._start(pixels, padded_count))[: len(pixels)]

    def _start(self, pixels: Sequence[Pixels], padded_count: int) -> jax.Array:
        """A `padded_count` of 1 uses one device. More is rounded up to a power of two for each."""
        devices = len(self._devices) if padded_count > 1 else 1
        size = devices << ((padded_count - 1) // devices).bit_length()
        padded = [*pixels, *[pixels[-1]] * (size - len(pixels))]
        with self._loading:
            if devices not in self._programs:
                self._programs[devices] = self._compile(self._devices[:devices])
        return self._programs[devices]([np.stack(each) for each in zip(*padded, strict=True)])

    def _compile(self, devices: Sequence[jax.Device]) -> Callable[[list[np.ndarray]], jax.Array]:
        spec, mesh = self.spec, Mesh(np.array(devices), ("images",))
        loaded = [for_this_device(loading.load)(each, spec.precision) for each in spec.backbones]
        modules, params = zip(*loaded, strict=True)
        whole, split = PartitionSpec(), PartitionSpec("images")
        params = jax.device_put(params, NamedSharding(mesh, whole))

        def encode(params: Sequence[Params], pixels: Sequence[jax.Array]) -> jax.Array:
            return features(spec, modules, params, pixels).astype(jnp.bfloat16)

        spread = jax.shard_map(
            encode, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
        )
        wide_vectors = not all(isinstance(each, VisionTransformer) for each in modules)
        program = compiled(spread, wide_vectors)

        def dispatch_batch(pixels: list[np.ndarray]) -> jax.Array:
            inputs = jax.device_put(pixels, NamedSharding(mesh, split))
            with self._dispatch_lock:
                return program(params, inputs)

        return dispatch_batch


def features(
    spec: EncoderSpec,
    modules: Sequence[Backbone],
    params: Sequence[Params],
    pixels: Sequence[jax.Array],
) -> jax.Array:
    """One uint8 batch for each backbone to float32 features [batch, *spec.shape]."""
    maps = []
    for each, module, weights, batch in zip(spec.backbones, modules, params, pixels, strict=True):
        mean, std = (255 * np.array([[[x]]]) for x in (each.mean, each.std))
        images = (batch - mean.astype(np.float32)) / std.astype(np.float32)
        try:
            with products_in(spec.precision):
                output, state = module.apply(
                    {"params": weights}, images.astype(spec.precision), mutable="layer_means"
                )
        except ScopeParamShapeError as error:
            raise UserError(f"The weights of {each.name} do not fit its config: {error}") from error
        maps.append(_area_average(output.astype(jnp.float32), spec.grid))
    regions = jnp.concatenate(maps, axis=-1).reshape(-1, spec.grid**2, spec.channels)
    layer_means = jax.tree.leaves(state)[: spec.layer_count]
    return jnp.concatenate([regions, *(each[:, None] for each in layer_means)], axis=1)


def _area_average(maps: jax.Array, grid: int) -> jax.Array:
    """Each new region is the mean of the old ones, weighted by how much of it they cover."""
    side = maps.shape[1]
    if side == grid:
        return maps
    shares = np.eye(side, dtype=np.float32).repeat(grid, 0).reshape(grid, side, side).mean(1)
    return jnp.einsum("yh,xw,bhwc->byxc", shares, shares, maps, precision="highest")
