"""One measurement of `benchmarks.accelerator` on our side. Prints one line of JSON."""

import argparse
import functools
import hashlib
import json
import time
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from benchmarks import workload
from benchmarks.turns import wait_for_turn
from coatt_jax.devices import process
from coatt_jax.devices.mesh import data_mesh, on_each_device, replicate, to_host
from coatt_jax.devices.precision import products_in
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.devices.tuning import kernel_platform
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.pipeline.feed import Feed
from coatt_jax.training.step import gradients

QUESTIONS_PER_IMAGE = 1.7  # As in COCO-QA.
STORED_IMAGES = 512  # On the disk. The devices get a row for every image.


def compare_with_cpu(arguments: argparse.Namespace) -> dict[str, Any]:
    """The relative error of a small model's gradient, against the CPU's plain forms in float32."""
    split, features = workload.questions(96, 60), workload.stored_features(arguments.store, 60, 64)

    def compute_gradient(precision: str, mesh: Any, placement: str) -> np.ndarray:
        settings = {"model.width": 64, "model.dropout": 0.0, "precision": precision}
        work = workload.Workload(split, 64, settings, mesh, arguments.model)
        feed, rng = Feed(features, mesh, placement), np.random.default_rng(0)
        shapes = jax.eval_shape(work.initialize).variables["params"]
        params = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype(x.dtype), shapes)
        variables = replicate(mesh, {**(work.frozen or {}), "params": params})
        (batch,) = feed.batches(work.dealers["train"], range(1))

        def step(*inputs: Any) -> Any:
            return gradients(work.model, *inputs, jax.random.key(0))[1]  # type: ignore[call-arg]

        with products_in(precision):
            result = on_each_device(step, mesh)(variables, batch, feed.store)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(to_host(result))])

    with kernel_platform("plain"):
        expected = compute_gradient("float32", data_mesh(jax.devices("cpu")[:1]), "stream")
    difference = compute_gradient(arguments.precision, data_mesh(), "device") - expected
    wait_for_turn()
    return {"relative_error": float(np.linalg.norm(difference) / np.linalg.norm(expected))}


def make_workload(arguments: argparse.Namespace) -> tuple[workload.Workload, Feed]:
    """An epoch has `arguments.steps` full batches."""
    settings = {"precision": arguments.precision, "train.batch_size": arguments.batch}
    if arguments.unshared:
        settings["train.share_images"] = False
    question_count = arguments.batch * arguments.steps
    image_count = round(question_count / QUESTIONS_PER_IMAGE)
    split = workload.questions(question_count, image_count)
    features = workload.stored_features(
        arguments.store, min(STORED_IMAGES, image_count), arguments.channels, image_count
    )
    work = workload.Workload(split, arguments.channels, settings, variant=arguments.model)
    return work, Feed(features, work.mesh, arguments.placement)


def time_training(arguments: argparse.Namespace) -> dict[str, Any]:
    """The first epoch compiles and gives the digest of the state. The later ones are timed."""
    (work, feed), steps = make_workload(arguments), arguments.steps
    with products_in(work.precision):
        stop_step = steps // 3 + 1 if arguments.interrupt else 0
        if stop_step:
            work.train_range(feed, range(stop_step))
            work.state = replicate(work.mesh, to_host(work.state))
        work.train_range(feed, range(stop_step, steps))
        leaves = jax.tree.leaves(to_host(work.state))
        digest = hashlib.sha256(b"".join(x.tobytes() for x in leaves)).hexdigest()[:16]
        wait_for_turn()
        start = time.perf_counter()
        work.train_range(feed, range(steps, (1 + arguments.epochs) * steps))
    rate = arguments.epochs * work.plan.questions / (time.perf_counter() - start)
    memory = jax.local_devices()[0].memory_stats() or {}
    store_bytes = feed.features.nbytes / work.mesh.size * bool(feed.store)
    working_gb = max(memory.get("peak_bytes_in_use", 0) - store_bytes, 0) / 1e9
    return {"questions_per_s": rate, "digest": digest, "peak_gb_beside_features": working_gb}


def time_evaluation(arguments: argparse.Namespace) -> dict[str, Any]:
    """From a split to its logits on the host."""
    work, feed = make_workload(arguments)
    corpus: Any = SimpleNamespace(splits={"val": (split := work.plan.split)})
    evaluator = Evaluator(work.model, corpus, feed, arguments.batch, StopRequest())
    evaluate = functools.partial(evaluator.logits, work.state.variables, split)
    with products_in(work.precision):
        list(evaluate())
        wait_for_turn()
        start = time.perf_counter()
        question_count = sum(len(rows) for _ in range(arguments.epochs) for rows, _ in evaluate())
    return {"questions_per_s": question_count / (time.perf_counter() - start)}


TASKS = {"check": compare_with_cpu, "train": time_training, "infer": time_evaluation}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=list(TASKS), required=True)
    parser.add_argument("--store", required=True, help="a directory for generated features")
    parser.add_argument("--model", default="alternating", help="a variant of coco_qa")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--placement", choices=["device", "stream"], default="device")
    parser.add_argument("--unshared", action="store_true", help="one image for each question")
    parser.add_argument("--interrupt", action="store_true", help="resume within the first epoch")
    parser.add_argument("--channels", type=int, default=2048)
    parser.add_argument("--batch", type=int, default=300)
    parser.add_argument("--steps", type=int, default=20, help="in an epoch")
    parser.add_argument("--epochs", type=int, default=16, help="how many are timed")
    arguments = parser.parse_args()
    process.restart_with_settings()
    jax.config.update("jax_enable_compilation_cache", False)  # Each run must compile for itself.
    print(json.dumps(TASKS[arguments.task](arguments)))


if __name__ == "__main__":
    main()
