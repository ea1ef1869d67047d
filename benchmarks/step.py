"""Times one of our steps as torch_baseline.py times its own: one image a question, on the device.

    python -m benchmarks.step --attention=parallel --channels=2048

Prints one line of JSON. `--padded` gives up packing, for the baseline's own shape. `--task=one`
answers one question from an image's features, from its text to its ranked answers.
"""

import argparse
import json
import resource
from collections.abc import Callable
from typing import Any

from benchmarks.limit import gigaflops, share_of_limit
from benchmarks.timing import seconds
from coatt_jax.devices import process
from coatt_jax.storage import default_cache


def prepare(arguments: argparse.Namespace) -> tuple[Callable[[], Any], int, float]:
    """The call to time, how many questions it takes, and their mean length."""
    from benchmarks import workload
    from coatt_jax.devices.mesh import distribute, to_host

    batch = 1 if arguments.task == "one" else arguments.batch
    split = workload.questions(batch, max(1, round(batch / arguments.per_image)))
    settings = {
        "model.name": arguments.model,
        "precision": arguments.precision,
        "train.batch_size": batch,
        "train.share_images": arguments.per_image > 1,
    }
    if arguments.model == "hiecoatt":
        settings["model.attention"] = arguments.attention
    work = workload.Workload(split, arguments.channels, settings)
    words = float((split.tokens > 0).sum(1).mean())
    if arguments.task == "one":
        answerer = workload.answerer(work, to_host(work.state.variables))
        features = workload.random_features((), arguments.channels)
        question = " ".join(f"w{i}" for i in split.tokens[0])
        return lambda: answerer.answer_features(features, [question]), 1, words
    shares = [
        share._replace(
            images=workload.random_features(share.images.shape, arguments.channels),
            packing=None if arguments.padded else share.packing,
        )
        for share in work.dealers[arguments.task].deal(0, range(work.mesh.size))
    ]
    inputs, step = distribute(work.mesh, shares), getattr(work, arguments.task)
    return lambda: step(inputs), batch, words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["hiecoatt", "abc_cnn"], default="hiecoatt")
    parser.add_argument("--attention", choices=["alternating", "parallel"], default="alternating")
    parser.add_argument("--task", choices=["train", "infer", "one"], default="train")
    parser.add_argument("--precision", choices=["auto", "bfloat16", "float32"], default="auto")
    parser.add_argument("--channels", type=int, default=512)
    parser.add_argument("--batch", type=int, default=300)
    parser.add_argument("--per_image", type=float, default=1, help="questions that share one")
    parser.add_argument("--padded", action="store_true")
    parser.add_argument("--steps", type=int, default=3, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    process.restart_with_settings()
    process.cache_compilations(default_cache())
    import jax

    call, questions, words = prepare(arguments)
    rate = questions / seconds(call, arguments.steps, arguments.rounds)
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", host_peak)
    figures = {"questions_per_s": rate, "peak_gb": peak / 1e9}
    if arguments.model == "hiecoatt":
        train = arguments.task == "train"
        work = gigaflops(arguments.attention, arguments.channels, words, 1, train)
        figures |= share_of_limit(rate * work, arguments.precision)
    print(json.dumps(vars(arguments) | figures))


if __name__ == "__main__":
    main()
