"""What a training step exchanges and computes on 2, 8 and 32 devices, simulated on the CPU.

    python -m benchmarks.device_scale FOLDER

FOLDER holds COCO-QA's text. The step is that of `coco_qa` on a TPU: bfloat16, the plain
kernels, and resident features of 196 × 2,048. It is compiled and never run.
"""

import argparse
import functools
import math
import re
import tempfile
from collections import Counter
from typing import Any
from unittest import mock

import jax

from benchmarks.workload import Workload
from coatt_jax.config import load_config
from coatt_jax.devices.mesh import data_mesh
from coatt_jax.devices.tuning import kernel_platform
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.prepare import training_corpus
from coatt_jax.pipeline.corpus import Split

DEVICES, CHANNELS = (2, 8, 32), 2048
_COLLECTIVE = re.compile(r"= (.*) (all-\w+(?:-all)?|reduce-scatter|collective-permute)\(")


def exchanged(program: str, devices: int) -> Counter[str]:
    """For each kind of collective in compiled HLO, the numbers that all devices get from it."""
    numbers: Counter[str] = Counter()
    for results, kind in _COLLECTIVE.findall(program):
        for shape in re.findall(r"\[([\d,]*)\]", results):
            numbers[kind] += devices * math.prod(int(side) for side in shape.split(",") if side)
    return numbers


def lowered(split: Split, batch_size: int, devices: int) -> Any:
    mesh = data_mesh(jax.devices()[:devices])
    work = Workload(
        split, CHANNELS, {"train.batch_size": batch_size, "precision": "bfloat16"}, mesh
    )
    return work.lower("train", resident=True), len(work.plan.rows(0))


def row(split: Split, batch_size: int, devices: int) -> str:
    step, questions = lowered(split, batch_size, devices)
    numbers = exchanged(step.compile().as_text(), devices)
    features, indices, gradient = map(numbers.pop, ("all-to-all", "all-gather", "all-reduce"))
    assert not numbers, numbers
    # XLA counts a loop's body once.
    with mock.patch.object(jax.lax, "scan", functools.partial(jax.lax.scan, unroll=True)):
        flops = devices * lowered(split, batch_size, devices)[0].cost_analysis()["flops"]
    cells = [
        f"{2 * features / questions / 1e3:,.0f}",
        f"{4 * indices / questions / 1e3:.3f}",
        f"{flops / questions / 1e9:.2f}",
        f"{4 * gradient / devices / 1e6:.1f}",
    ]
    return f"| {batch_size:,} | {devices} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(DEVICES))
    with tempfile.TemporaryDirectory() as cache:
        data = {"data.dir": parser.parse_args().folder, "data.download": False, "cache_dir": cache}
        config = load_config("coco_qa", data)
        split = training_corpus(config, load_dataset(config, images=False)).splits["train"]
    print("Batch, devices; for a question: kB of features, kB of indices, GFLOP; MB of gradient")
    # A TPU's kernel forms and batch shapes.
    with kernel_platform("tpu"), mock.patch("benchmarks.workload.get_platform", lambda _: "tpu"):
        for batch_size, devices in [(150 * n, n) for n in DEVICES] + [
            (300, n) for n in DEVICES[1:]
        ]:
            print(row(split, batch_size, devices), flush=True)


if __name__ == "__main__":
    main()
