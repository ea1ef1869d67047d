"""The text that `--dry_run` prints."""

from collections.abc import Iterator
from pathlib import Path

import jax
from ml_collections import ConfigDict

from coatt_jax.config import flatten
from coatt_jax.datasets.inventory import Inventory, PublishedSize
from coatt_jax.devices.precision import choose_precision
from coatt_jax.jobs.data import has_folds
from coatt_jax.jobs.dry_run.data import DataCounts, count_data, list_pending_wordnet, take_inventory
from coatt_jax.jobs.dry_run.disk import SizeRow, describe_disk, describe_downloads
from coatt_jax.jobs.dry_run.encoders import (
    FeatureLayout,
    find_feature_layout,
    list_weight_downloads,
)
from coatt_jax.jobs.dry_run.memory import TrainingMemory, estimate_training_memory
from coatt_jax.storage import is_remote, local_cache, readable

DEVICE_COUNTS = (1, 4, 8)


def summarize_run(config: ConfigDict, workdir: str | None) -> str:
    """Without a `workdir`, the run is `prepare`, which does not train."""
    jax.config.update("jax_platforms", "cpu")  # Starting a TPU queries the metadata server.
    is_assumed = config.precision == "auto" and config.device != "cpu"
    precision = "bfloat16" if is_assumed else choose_precision(config.precision)
    inventory, layout = take_inventory(config), find_feature_layout(config, precision)
    counts, weights = count_data(config, inventory), list_weight_downloads(config, bool(workdir))
    pending, cache = list(inventory.pending), local_cache(config.cache_dir)

    fingerprint = (layout and layout.fingerprint) or "FINGERPRINT"
    store = f"{config.cache_dir.rstrip('/')}/features/{fingerprint}"
    local_store = cache / "staged" / fingerprint if is_remote(store) else store
    store_bytes = counts.all_images * layout.image_bytes if counts and layout else None
    outputs: list[SizeRow] = [(f"Features in {local_store}", store_bytes)]
    if inventory.embedded_bytes:
        outputs.append((f"The table's images in {cache / 'embedded'}", inventory.embedded_bytes))
    feature_lines = list(_describe_store(store, layout, config.backbone))
    memory_lines = ["Extraction holds the backbone's weights, and sizes its batch to the device."]
    if workdir:
        pending += list_pending_wordnet(config) if inventory.wups else []
        feature_lines.append(_describe_placement(config))
        checkpoint_bytes = None
        if config.model.name == "kernel_ridge":
            memory_lines.append("The kernel is fitted on the host, and writes no checkpoints.")
            checkpoint_bytes = 0
        elif counts and layout:
            memory = estimate_training_memory(config, counts, layout.shape, precision)
            memory_lines += _describe_memory(config, counts, memory)
            checkpoint_bytes = memory.estimate_checkpoint_bytes()
        else:
            memory_lines.append(
                "Training: unknown without the data's size and the features' shape."
            )
        outputs.append((f"Checkpoints in {workdir}", checkpoint_bytes))

    assumption = " (assumed: a TPU, or a GPU from Ampere on)" * is_assumed
    settings = [f"{key} = {value!r}" for key, value in flatten(config).items()]
    sections = {
        "Config": [*settings, f"Resolved precision: {precision}{assumption}"],
        "Data": _describe_data(inventory, counts),
        "Downloads (approximate)": describe_downloads(pending, weights),
        "Disk (estimates)": describe_disk(pending, weights, outputs, cache),
        "Features": feature_lines,
        "Device memory (estimates)": memory_lines,
    }
    return "\n".join(
        f"{title}\n" + "".join(f"  {line}\n" for line in lines) for title, lines in sections.items()
    )


def _describe_data(inventory: Inventory, counts: DataCounts | None) -> Iterator[str]:
    if counts:
        yield (
            f"{counts.all_images:,} images: {counts.train_images:,} for training and "
            f"{counts.train_val_images - counts.train_images:,} more for validation"
        )
        words, answers = (
            f"{n:,}" if n else "unknown" for n in (counts.word_count, counts.answer_count)
        )
        yield f"Words: {words}. Answers: {answers}."
    if isinstance(inventory.content, PublishedSize):
        yield "Estimated from the published data set, since its questions are not unpacked here."
    if inventory.note:
        yield inventory.note


def _describe_store(store: str, layout: FeatureLayout | None, backbone: str) -> Iterator[str]:
    yield f"Store: {store}"
    if is_remote(store):
        yield "The bucket is not read. A run skips the image archives whose features it holds."
    elif stored_bytes := sum(p.stat().st_size for p in Path(store).expanduser().glob("*.bin")):
        yield f"It holds {readable(stored_bytes)}. Images in it are not extracted again."
    if layout:
        (regions, channels), size = layout.shape, layout.image_bytes
        rows = f"{regions:,} regions" + f" and {layout.layer_count} layer means" * bool(
            layout.layer_count
        )
        yield f"Each image: {rows} × {channels:,} channels, {size:,} bytes"
    else:
        yield f"Their shape is unknown without the config of {backbone}."


def _describe_placement(config: ConfigDict) -> str:
    if config.features.placement == "device":
        return "All splits are resident in device memory."
    if config.features.placement == "stream" or config.device == "cpu":
        return "They are streamed from the disk."
    return "They are resident on accelerators with the memory below, and otherwise streamed."


def _describe_memory(config: ConfigDict, counts: DataCounts, memory: TrainingMemory) -> list[str]:
    placements = {"Streamed": 0}
    if config.features.placement == "device":
        placements = {"All splits resident": counts.all_images}
    elif config.features.placement == "auto" and config.device != "cpu":
        if not has_folds(config):  # Otherwise the validation rows are trained on too.
            placements["Train resident"] = counts.train_images
        placements["Train and val resident"] = counts.train_val_images
    lines = [
        f"Training holds {readable(memory.variables + memory.optimizer)} of weights and optimizer "
        f"state, and {readable(memory.activations)} of activations for a batch.",
        f"{'Needed on each of':25}"
        + "".join(f"{f'{n} device' + 's' * (n > 1):>12}" for n in DEVICE_COUNTS),
    ]
    for name, image_count in placements.items():
        sizes = (memory.estimate_device_bytes(n, image_count) for n in DEVICE_COUNTS)
        lines.append(f"{name:25}" + "".join(f"{readable(size):>12}" for size in sizes))
    if not (counts.word_count and counts.answer_count):
        lines.append("The weights of a vocabulary whose size is unknown are not counted.")
    if config.device in ("auto", "gpu"):
        lines.append(
            "JAX uses 75% of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION is set."
        )
    return lines
