"""The pretrained weights that a run would download, and the features that they would give."""

from typing import NamedTuple

from ml_collections import ConfigDict

from coatt_jax.config.variants import get_text_encoder_name
from coatt_jax.encoders import loading
from coatt_jax.encoders.catalog import CATALOG
from coatt_jax.encoders.encoder import MAX_IMAGE_SIZE, resolve, split_backbones
from coatt_jax.encoders.weights import (
    CONFIG,
    PREPROCESSOR,
    TOKENIZER,
    WEIGHTS,
    Checkpoint,
    find_cached_file,
    is_hub_name,
)
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import has_folds
from coatt_jax.storage import is_remote


class FeatureLayout(NamedTuple):
    shape: tuple[int, int]  # Regions and channels.
    fingerprint: str  # Empty until the hub has named the weights' revision.
    layer_count: int = 0  # The layer means that are stored after the regions.

    @property
    def image_bytes(self) -> int:
        return 2 * (self.shape[0] + self.layer_count) * self.shape[1]  # Stored in bfloat16.


def list_weight_downloads(config: ConfigDict, trains: bool) -> dict[str, int | None]:
    """The bytes to download for each checkpoint, or None where they are unknown."""
    backbones = split_backbones(config.backbone)
    reads_text = trains and config.model.name == "grounded"
    uses_tokenizer = dict.fromkeys(backbones, reads_text and len(backbones) == 1)
    if trains and (text_encoder := get_text_encoder_name(config.model)):
        uses_tokenizer[text_encoder] = True
    downloads: dict[str, int | None] = {}
    for name in uses_tokenizer.keys() - {loading.PATCHES.name}:
        if not is_hub_name(name):
            if is_remote(name):
                downloads[name] = None
        elif entry := CATALOG.get(name):
            tokenizer_megabytes = entry.tokenizer_megabytes * uses_tokenizer[name]
            sizes = {WEIGHTS: entry.weights_megabytes, TOKENIZER: tokenizer_megabytes}
            if missing := sum(mb for file, mb in sizes.items() if not find_cached_file(name, file)):
                downloads[name] = round(missing * 1e6)
        elif not find_cached_file(name, WEIGHTS):
            downloads[name] = None
    return dict(sorted(downloads.items()))


def find_feature_layout(config: ConfigDict, precision: str) -> FeatureLayout | None:
    """From the backbones' own configs, or else the catalog. None if neither has them."""
    names = split_backbones(config.backbone)
    size, grid = config.features.image_size, config.features.grid
    if all(map(_has_local_config, names)):
        spec = resolve(
            config.backbone,
            image_size=size,
            grid=grid,
            precision=precision,
            layer_means=has_folds(config),
        )
        return FeatureLayout((spec.grid**2, spec.channels), spec.fingerprint, spec.layer_count)
    maps = []  # Each backbone's grid and channels.
    for name in names:
        if _has_local_config(name):
            backbone = loading.describe(name, size)
            maps.append((backbone.grid, backbone.channels))
        elif (entry := CATALOG.get(name)) and entry.channels:
            own_grid = loading.compute_grid(name, size or entry.image_size, entry.stride)
            maps.append((own_grid, entry.channels))
        else:
            return None
    grids, channels = zip(*maps, strict=True)
    if size > MAX_IMAGE_SIZE or grid > max(grids):
        raise UserError(
            f"--config.features.image_size must be at most {MAX_IMAGE_SIZE}, and "
            f"--config.features.grid at most {max(grids)}, the grid of {config.backbone}."
        )
    layer_count = CATALOG[names[0]].depth if len(names) == 1 and has_folds(config) else 0
    return FeatureLayout(((grid or grids[0]) ** 2, sum(channels)), "", layer_count)


def _has_local_config(name: str) -> bool:
    """Whether `loading.describe` can do without the network."""
    if name == loading.PATCHES.name or not is_hub_name(name):
        return not is_remote(name)
    if not (path := find_cached_file(name, CONFIG)):
        return False
    is_timm = "architecture" in Checkpoint(name, path.parent.name).json(CONFIG)
    return is_timm or bool(find_cached_file(name, PREPROCESSOR))
