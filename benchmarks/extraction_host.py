"""Photos a second for each core on the host's side of extraction, with the network left out.

    python -m benchmarks.extraction_host [--images=DIR]

Times `extract` from new files to the written store: hashing, checking, decoding, resizing,
stacking, and hashing and writing the shards. A copy of a constant array replaces the device's work,
as its transfer to the host would. The figure is photos per CPU second of the process, so other load
on the machine changes it little. `photos_per_s` is by the wall clock, on all cores.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np

from benchmarks.extraction import generate
from coatt_jax.encoders.encoder import Encoder, EncoderSpec, resolve
from coatt_jax.features.extract import extract

# A photo that changed just before it was hashed is hashed again, which is not the usual case.
MIN_FILE_AGE_SECONDS = 2


def make_host_encoder(spec: EncoderSpec, batch_size: int) -> Encoder:
    rows = np.ones((2 * batch_size, *spec.shape), ml_dtypes.bfloat16)

    class HostEncoder(Encoder):
        def _compile(self, devices: Sequence[Any]) -> Callable[[list[np.ndarray]], Any]:
            return lambda pixels: rows[: len(pixels[0])].copy()

    encoder = HostEncoder(spec)
    encoder.batch_size = batch_size
    return encoder


def measure_extraction(paths: list[str], encoder: Encoder) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as cache_dir,
        mock.patch("coatt_jax.features.extract.Encoder", return_value=encoder),
    ):
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        photo_count = len(set(extract(paths, encoder.spec, cache_dir).keys))
        cpu_seconds = time.process_time() - cpu_start
        wall_seconds = time.perf_counter() - wall_start
    return {
        "photos_per_cpu_s": round(photo_count / cpu_seconds, 1),
        "photos_per_s": round(photo_count / wall_seconds, 1),
        "count": photo_count,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backbone", default="timm/resnet50.a1_in1k", help="sets the shapes")
    parser.add_argument("--images", type=Path, help="a directory of photos; generated if absent")
    parser.add_argument("--count", type=int, default=1024)
    parser.add_argument("--batch_size", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    args = parser.parse_args()
    encoder = make_host_encoder(resolve(args.backbone, precision="bfloat16"), args.batch_size)
    with tempfile.TemporaryDirectory() as scratch:
        if args.images is None:
            generate(Path(scratch), args.count)
            time.sleep(MIN_FILE_AGE_SECONDS)
        paths = sorted(map(str, (args.images or Path(scratch)).glob("*.*")))[: args.count]
        if not paths:
            parser.error(f"there are no photos in {args.images}")
        runs = [measure_extraction(paths, encoder) for _ in range(args.repeats)]
    median = sorted(runs, key=lambda run: run["photos_per_cpu_s"])[len(runs) // 2]
    print(json.dumps({**median, "batch_size": args.batch_size, "cores": os.cpu_count()}))


if __name__ == "__main__":
    main()
