"""Compiles our programs for an H100, on a machine without one, and counts the GPU's work.

    python -m benchmarks.gpu_compile --hlo=step.hlo       # coco_qa's training step
    python -m benchmarks.gpu_compile --all                # Every model's steps, and extraction

Prints one line of JSON for each program. The counts compare designs; they are not timings.
The first use installs XLA's CUDA plugin and ptxas (600 MB, Linux only) beside this environment.
"""

import argparse
import importlib.metadata
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import filelock

MODELS = ("alternating", "parallel", "abc_cnn", "lstm_qi", "best")
BACKBONES = ("resnet50", "siglip")
TASKS = ("train", "infer", "dispatch")
QUESTIONS, IMAGES, EXTRACTION_BATCH = 300, 178, 128
SMALL_WORDS = 4


def install_gpu_compiler() -> None:
    """Puts the compiler on this process's paths only: JAX would take it for an installed GPU."""
    version = importlib.metadata.version("jaxlib")
    directory = Path(sys.prefix, f"gpu-compiler-{version}")
    with filelock.FileLock(f"{directory}.lock"):
        if not (marker := directory / "installed").exists():
            print(f"Installing XLA's GPU compiler in {directory}", file=sys.stderr)
            packages = [f"jax-cuda13-{name}=={version}" for name in ("plugin", "pjrt")]
            packages += ["nvidia-cuda-nvcc==13.*", "nvidia-nvvm==13.*"]
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
            subprocess.run([*install, f"--target={directory}", *packages], check=True)
            marker.touch()
    sys.path.append(str(directory))
    os.environ["PATH"] = f"{directory}/nvidia/cu13/bin{os.pathsep}{os.environ['PATH']}"
    os.environ["JAX_PLATFORMS"] = "cpu"


def lower_step(model: str, task: str, mesh: Any, arguments: argparse.Namespace) -> Any:
    import dataclasses

    from benchmarks import workload

    split = workload.questions(QUESTIONS, IMAGES)
    channels = 768 if model == "best" else 2048
    settings: dict[str, Any] = {"precision": "bfloat16"}
    if arguments.small:
        split = dataclasses.replace(split, tokens=split.tokens[:, :SMALL_WORDS])
        channels, settings = 64, settings | {"model.width": 32, "train.batch_size": 16}
    work = workload.Workload(split, channels, settings, mesh, model)
    return work.lower(task, resident=arguments.resident or task == "dispatch")


def lower_backbone(name: str, mesh: Any, arguments: argparse.Namespace) -> Any:
    """The program that `Encoder` runs on each device."""
    import jax
    from jax.sharding import NamedSharding, PartitionSpec

    from coatt_jax.devices.tuning import compiled
    from coatt_jax.encoders import resnet, siglip
    from coatt_jax.encoders.encoder import EncoderSpec, features
    from coatt_jax.encoders.loading import BackboneSpec

    module: Any = resnet.ResNet(*resnet.LAYOUTS["resnet50"])
    if name == "siglip":
        module = siglip.Siglip(siglip.tower_sizes({}), 16, 224)
    if arguments.small:
        shallow = {"sizes": siglip.tower_sizes({"num_hidden_layers": 1})}
        module = module.clone(**shallow if name == "siglip" else {"depths": (1, 1, 1, 1)})
    size, grid = module.image_size, module.image_size // module.stride
    backbone = BackboneSpec(name, "", size, grid, module.channels, (0.5,) * 3, (0.5,) * 3, "")
    spec = EncoderSpec((backbone,), grid, "bfloat16")

    def describe(shape: tuple[int, ...], dtype: str) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, PartitionSpec()))

    def encode(params: Any, pixels: jax.Array) -> jax.Array:
        return features(spec, [module], [params], [pixels]).astype("bfloat16")

    shape = 2 if arguments.small else EXTRACTION_BATCH, size, size, 3
    variables = jax.eval_shape(module.init, jax.random.key(0), describe(shape, "float32"))
    params = jax.tree.map(lambda x: describe(x.shape, "bfloat16"), variables["params"])
    return compiled(encode, platform="gpu").lower(params, describe(shape, "uint8"))


def count_adding_scatters(hlo: str) -> int:
    """Scatters that add floats, whose result depends on the order. A maximum's does not."""
    combiners = re.findall(r" scatter\(.*to_apply=%([\w.-]+)", hlo)
    bodies = dict(re.findall(r"^%(\S+) \([^\n]*\{\n(.*?)^\}", hlo, re.M | re.S))
    return sum(bool(re.search(r"= b?f\d+\[\]\S* add\(", bodies[name])) for name in combiners)


def measure_cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])  # ptxas runs in child processes.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS + BACKBONES, nargs="+", default=["alternating"])
    parser.add_argument("--task", choices=TASKS, nargs="+", default=["train"])
    parser.add_argument("--all", action="store_true", help="every model, train and infer")
    parser.add_argument("--resident", action="store_true", help="gather features in the step")
    parser.add_argument("--small", action="store_true", help="sizes that compile quickly")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--hlo", type=Path, help="where to write the last optimised program")
    arguments = parser.parse_args()
    if arguments.all:
        arguments.model, arguments.task = MODELS + BACKBONES, TASKS[:2]
    install_gpu_compiler()
    from benchmarks.h100_compile import count_gpu_work, make_h100_mesh

    mesh = make_h100_mesh(arguments.devices)
    for model in arguments.model:
        for task in ["extract"] if model in BACKBONES else arguments.task:
            start = measure_cpu_seconds()
            if model in BACKBONES:
                hlo = lower_backbone(model, mesh, arguments).compile().as_text()
            else:
                hlo = lower_step(model, task, mesh, arguments).compile().as_text()
            counts = count_gpu_work(hlo)._asdict() | {
                "adding_scatter_count": count_adding_scatters(hlo),
                "compile_cpu_seconds": round(measure_cpu_seconds() - start),
            }
            print(json.dumps({"model": model, "task": task} | counts), flush=True)
            if arguments.hlo:
                arguments.hlo.write_text(hlo)


if __name__ == "__main__":
    main()
