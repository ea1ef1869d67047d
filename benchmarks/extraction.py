"""Images a second from JPEG files to features, decoding included, for this package or PyTorch.

    python -m benchmarks.extraction --side=jax --backbone=timm/resnet50.a1_in1k

Both sides compute in `--dtype` and decode in threads that run ahead of the network. PyTorch runs
channels-last, with batch norm folded, at the fastest of several batch sizes. Each side imports
only its own libraries, so the two may run under different Pythons. `decoded_images_per_s` starts
from pixels in host memory, and ends with the features there.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.timing import median_ms
from benchmarks.turns import wait_for_turn


class Side(NamedTuple):
    batch_sizes: tuple[int, ...]
    decode: Callable[[Path], Any]
    encode: Callable[[list[Any]], Any]  # One batch of what `decode` returns.
    extract: Callable[[int, list[Path]], None]  # At a batch size.


def jax_side(backbone: str, dtype: str) -> Side:
    """The product's own loop, which also hashes the photos and writes the store."""
    from coatt_jax.encoders.encoder import Encoder, resolve
    from coatt_jax.features.fill import fill
    from coatt_jax.features.store import Store
    from coatt_jax.photos.decoding import load_image
    from coatt_jax.photos.survey import open_key_cache, photo_keys

    encoder = Encoder(resolve(backbone, precision=dtype))

    def extract(_: int, paths: list[Path]) -> None:
        with tempfile.TemporaryDirectory() as cache:
            store = Store(cache, encoder.spec.fingerprint, encoder.spec.shape)
            keys, errors = photo_keys(map(str, paths), cache, check=True)
            photos = {key: path for path, key in keys.items()}
            problems = [
                *errors.values(),
                *fill(store, encoder, photos, open_key_cache(cache), bool),
            ]
            if problems:
                raise SystemExit(problems[0])

    def encode(pixels: list[Any]) -> np.ndarray:
        return encoder.encode_batch(pixels, len(pixels))

    return Side((encoder.batch_size,), lambda x: encoder.pixels(load_image(x)), encode, extract)


def torch_side(backbone: str, dtype: str, compiled: bool) -> Side:
    import torch

    network, size, resample, mean, std = torch_network(backbone)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    network.to(device, getattr(torch, dtype), memory_format=torch.channels_last)
    network = torch.compile(network) if compiled else network
    mean, std = (255 * torch.tensor(x, device=device) for x in (mean, std))

    def decode(path: Path) -> np.ndarray:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB").resize((size, size), resample))

    @torch.inference_mode()
    def encode(pixels: list[np.ndarray]) -> Any:
        images = (torch.from_numpy(np.stack(pixels)).to(device) - mean) / std
        output = network(images.to(getattr(torch, dtype)).permute(0, 3, 1, 2))
        return output[0].cpu()  # timm lists its one map; transformers' first is the hidden state.

    def extract(batch_size: int, paths: list[Path]) -> None:
        with ThreadPoolExecutor() as pool:
            decoded = pool.map(decode, paths)
            while batch := list(islice(decoded, batch_size)):
                encode(batch)

    batch_sizes = (16, 64, 128) if device == "cuda" else (1, 4, 8)
    return Side(batch_sizes[-1:] if compiled else batch_sizes, decode, encode, extract)


def torch_network(backbone: str) -> tuple[Any, int, Image.Resampling, Any, Any]:
    """The network without its head, then its image size, filter, mean and deviation."""
    if (is_local := Path(backbone).is_dir()) or backbone.startswith("timm/"):
        import timm

        source = f"local-dir:{backbone}" if is_local else f"hf-hub:{backbone}"
        network = timm.create_model(source, pretrained=True, features_only=True, out_indices=[-1])
        config = network.pretrained_cfg
        resample = Image.Resampling[config["interpolation"].upper()]
        return fold_batch_norm(network.eval()), 448, resample, config["mean"], config["std"]

    import transformers

    network = transformers.AutoModel.from_pretrained(backbone).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(backbone)
    size = 448 if network.config.model_type == "resnet" else 224
    if network.config.model_type == "siglip":
        network = network.vision_model
        network.use_head, size = False, network.config.image_size
    resample = Image.Resampling(processor.resample)
    return fold_batch_norm(network), size, resample, processor.image_mean, processor.image_std


def fold_batch_norm(network: Any) -> Any:
    from torch import nn

    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (first, conv), (second, norm) in zip(children, children[1:], strict=False):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return network


def generate(folder: Path, count: int) -> None:
    """JPEGs of COCO's usual size: smooth colours under a fine grain."""

    def write_photo(index: int) -> None:
        random = np.random.default_rng(index)
        coarse = Image.fromarray(random.integers(0, 230, (24, 32, 3), np.uint8))
        pixels = np.asarray(coarse.resize((640, 480)))
        grain = random.integers(0, 16, pixels.shape, np.uint8)
        Image.fromarray(np.minimum(pixels, 239) + grain).save(folder / f"{index}.jpg", quality=90)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_photo, range(count)))


def write_random_resnet50(directory: Path) -> None:
    """A checkpoint in timm's layout, for timing without a download."""
    import safetensors.numpy

    rng = np.random.default_rng(0)
    tensors = {"fc.weight": np.zeros((1000, 2048), "f4"), "fc.bias": np.zeros(1000, "f4")}

    def add_layer(conv: str, norm: str, outputs: int, inputs: int, size: int) -> None:
        weight = rng.normal(0, inputs**-0.5 / size, (outputs, inputs, size, size))
        tensors[f"{conv}.weight"] = weight.astype("f4")
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{name}"] = np.full(outputs, value, "f4")

    add_layer("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, depth in enumerate((3, 4, 6, 3)):
        width, prefix = 64 << stage, f"layer{stage + 1}"
        add_layer(f"{prefix}.0.downsample.0", f"{prefix}.0.downsample.1", 4 * width, inputs, 1)
        for block in range(depth):
            shapes = (width, inputs, 1), (width, width, 3), (4 * width, width, 1)
            for index, shape in enumerate(shapes, 1):
                add_layer(f"{prefix}.{block}.conv{index}", f"{prefix}.{block}.bn{index}", *shape)
            inputs = 4 * width
    directory.mkdir()
    safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    preprocessing = {"mean": [0.5] * 3, "std": [0.25] * 3, "interpolation": "bicubic"}
    config = {"architecture": "resnet50", "num_classes": 1000, "pretrained_cfg": preprocessing}
    (directory / "config.json").write_text(json.dumps(config))


def measure(side: Side, paths: list[Path], batch_size: int) -> dict[str, float]:
    paths = paths[: len(paths) // batch_size * batch_size or None]
    start = time.perf_counter()
    side.extract(batch_size, paths)
    rate = len(paths) / (time.perf_counter() - start)
    pixels = list(map(side.decode, paths[:batch_size]))
    decoded_rate = 1000 * len(pixels) / median_ms(side.encode, [pixels] * 3)
    rates = {"images_per_s": round(rate, 2), "decoded_images_per_s": round(decoded_rate, 2)}
    return rates | {"batch_size": batch_size, "count": len(paths)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", choices=("jax", "torch"), required=True)
    parser.add_argument("--backbone", required=True)
    parser.add_argument("--images", type=Path, help="a folder of .jpg files; generated if absent")
    parser.add_argument("--count", type=int, default=64)
    parser.add_argument("--dtype", choices=("bfloat16", "float32"), default="bfloat16")
    parser.add_argument("--compile", action="store_true", help="PyTorch's side")
    args = parser.parse_args()
    if args.side == "jax":
        from coatt_jax.devices import process

        process.restart_with_settings()
    with tempfile.TemporaryDirectory() as scratch:
        if args.images is None:
            generate(Path(scratch), args.count)
        found = sorted((args.images or Path(scratch)).glob("*.jpg"))[: args.count]
        # The store encodes copies of a photo once, so neither side is given any.
        paths = list({path.read_bytes(): path for path in found}.values())
        if not paths:
            parser.error("there are no .jpg files to time")
        if args.side == "jax":
            side = jax_side(args.backbone, args.dtype)
        else:
            side = torch_side(args.backbone, args.dtype, args.compile)
        for batch_size in side.batch_sizes * 2:
            side.extract(batch_size, paths[:batch_size])
        wait_for_turn()
        runs = [measure(side, paths, batch_size) for batch_size in side.batch_sizes]
    best = max(runs, key=lambda run: run["images_per_s"])
    best["decoded_images_per_s"] = max(run["decoded_images_per_s"] for run in runs)
    print(json.dumps({"side": args.side, "backbone": args.backbone, **best}))


if __name__ == "__main__":
    main()
