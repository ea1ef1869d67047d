"""Checks this host's accelerator against its CPU, and times it beside PyTorch's modes.

    python -m benchmarks.accelerator

It needs no network, and ends within eight minutes. As many workers as there are cores compile at
once, and are then timed one at a time. PyTorch is left out on a TPU, or if `--torch_python` lacks
it. Without an accelerator it runs at sizes that only test the benchmark itself. The exit code is 1
unless the gradients agree with the CPU's and a resumed run ends with the same bits.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import extraction
from benchmarks.processes import output
from benchmarks.turns import run_in_turns

TIMEOUT_SECONDS, TURN_TIMEOUT_SECONDS = 450, 40
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1}  # Of the gradient's relative error.
MODELS = ("alternating", "parallel", "abc_cnn", "best")
GPU_MODES = ("compile+graph", "graph", "max-autotune+graph", "reduce-overhead", "eager")
DESCRIBE_DEVICES = """import json, jax
from coatt_jax.devices.precision import choose_precision
devices = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
print(json.dumps([jax.default_backend(), choose_precision("auto"), devices, jax.__version__]))"""

Commands = dict[str, list[str]]


def make_command(python: str, module: str, **flags: Any) -> list[str]:
    arguments = [f"--{name}" if x is True else f"--{name}={x}" for name, x in flags.items()]
    return [python, "-m", f"benchmarks.{module}", *arguments]


def list_our_workers(directory: Path, sizes: dict[str, int]) -> tuple[Commands, Commands]:
    """Those that the headline figures need, and the rest."""

    def make(name: str, task: str, **flags: Any) -> Commands:
        store = directory / name.replace(" ", "_")
        flags = {"task": task, "store": store, **sizes, **flags}
        return {name: make_command(sys.executable, "accelerator_worker", **flags)}

    def check(model: str, precision: str) -> Commands:
        return make(f"check {model} {precision}", "check", model=model, precision=precision)

    first = make("train alternating", "train")
    first |= make("train alternating resumed", "train", interrupt=True)
    first |= make("train alternating unshared", "train", unshared=True)
    first |= make("train alternating streamed", "train", placement="stream", epochs=2)
    first |= make("infer alternating", "infer")
    rest: Commands = {}
    for model, precision in itertools.product(MODELS, TOLERANCE):
        (first if model == "alternating" else rest).update(check(model, precision))
    for model in ("parallel", "abc_cnn"):
        rest |= make(f"train {model}", "train", model=model)
    best_sizes = {"channels": min(768, sizes["channels"]), "batch": min(128, sizes["batch"])}
    return first, rest | make("train best", "train", model="best", **best_sizes)


def list_torch_workers(
    python: str, platform: str, dtype: str, sizes: dict[str, int]
) -> tuple[Commands, Commands]:
    """Those for alternating training, and the rest."""
    modes, device = (GPU_MODES, "cuda") if platform == "gpu" else (("eager",), "cpu")
    flags = {name: sizes[name] for name in ("channels", "batch", "steps")}

    def make(task: str, attention: str, mode_count: int) -> Commands:
        options = {"task": task, "attention": attention, "dtype": dtype, "device": device, **flags}
        return {
            f"{task} {attention} PyTorch {mode}": make_command(
                python, "torch_modes", mode=mode, **options
            )
            for mode in modes[:mode_count]
        }

    first = make("train", "alternating", len(modes))
    return first, make("infer", "alternating", 2) | make("train", "parallel", 2)


def list_extraction_workers(
    directory: Path, torch_python: str | None, platform: str, dtype: str
) -> Commands:
    photo_count = 4 if platform == "cpu" else 2048
    flags = {"backbone": directory / "resnet50", "images": directory, "count": photo_count}
    extraction.generate(directory, photo_count)
    extraction.write_random_resnet50(directory / "resnet50")
    sides: dict[str, tuple[str, dict[str, Any]]] = {"": (sys.executable, {"side": "jax"})}
    if torch_python:
        sides[" PyTorch eager"] = torch_python, {"side": "torch"}
    if torch_python and platform == "gpu":
        sides[" PyTorch compile"] = torch_python, {"side": "torch", "compile": True}
    return {
        f"extract resnet50{suffix}": make_command(python, "extraction", dtype=dtype, **flags, **own)
        for suffix, (python, own) in sides.items()
    }


def run_workers(commands: Commands, deadline: float) -> dict[str, dict[str, Any]]:
    names, group_size = list(commands), os.cpu_count() or 1
    results = {name: {"error": "not started within the time limit"} for name in names}
    for start in range(0, len(names), group_size):
        if time.monotonic() < deadline:
            group = {name: commands[name] for name in names[start : start + group_size]}
            results |= run_in_turns(group, deadline, TURN_TIMEOUT_SECONDS)
    return results


def compute_ratios(results: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Each of our rates over the highest of PyTorch's for the same task and model."""
    ratios = {}
    for name, result in results.items():
        prefix = " ".join([*name.split()[:2], "PyTorch"])
        baselines = [other for key, other in results.items() if key.startswith(prefix)]
        for rate in (key for key in result if key.endswith("_per_s") and "PyTorch" not in name):
            if best := max((other.get(rate, 0) for other in baselines), default=0):
                ratios[f"{name} {rate}"] = round(result[rate] / best, 2)
    return ratios


def main() -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", default=sys.executable, help="with PyTorch and timm")
    torch_python = parser.parse_args().torch_python
    # In another process, since JAX would hold most of a GPU's memory.
    platform, dtype, devices, version = json.loads(output(sys.executable, "-c", DESCRIBE_DEVICES))
    sizes = {"channels": 2048, "batch": 300, "steps": 20}
    if platform == "cpu":
        sizes = {"channels": 64, "batch": 8, "steps": 6, "epochs": 1}
    probe = subprocess.run([torch_python, "-c", "import torch"], capture_output=True)
    if platform == "tpu" or probe.returncode:
        torch_python = None

    with tempfile.TemporaryDirectory() as directory:
        first, rest = list_our_workers(Path(directory), sizes)
        if torch_python:
            torch_first, torch_rest = list_torch_workers(torch_python, platform, dtype, sizes)
            first, rest = first | torch_first, torch_rest | rest
        first |= list_extraction_workers(Path(directory), torch_python, platform, dtype)
        results = run_workers(first | rest, deadline)

    checks = {name: result for name, result in results.items() if name.startswith("check")}
    digests = [results[f"train alternating{run}"].get("digest") for run in ("", " resumed")]
    verdicts = {
        "agrees_with_cpu": all(
            result.get("relative_error", 1) < TOLERANCE[name.split()[-1]]
            for name, result in checks.items()
        ),
        "resumes_bit_exactly": None not in digests and digests[0] == digests[1],
    }
    report = {"devices": devices, "jax": version, "precision": dtype, "sizes": sizes, **verdicts}
    print(json.dumps(report | {"results": results, "ratios": compute_ratios(results)}, indent=2))
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
