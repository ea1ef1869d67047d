"""How much longer a step takes when one kernel is plain and the rest are tuned.

python -m benchmarks.kernels alternating parallel one timm/resnet50.a1_in1k
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import step
from benchmarks.timing import seconds
from coatt_jax.devices import process
from coatt_jax.storage import default_cache

ROUNDS = 5


def work(name: str) -> Callable[[], Any]:
    if "/" not in name:
        task, attention = ("one", "alternating") if name == "one" else ("train", name)
        settings = {
            "model": "hiecoatt",
            "precision": "auto",
            "channels": 512,
            "batch": 300,
            "per_image": 1.7,
        }
        return step.prepare(
            argparse.Namespace(task=task, attention=attention, padded=False, **settings)
        )[0]
    from coatt_jax.encoders.encoder import Encoder, resolve

    encoder = Encoder(resolve(name, precision="bfloat16"))
    pixels = np.random.default_rng(0).integers(256, size=(448, 448, 3), dtype=np.uint8)
    return lambda: encoder.encode([(pixels,)])


def main() -> None:
    process.restart_with_settings()
    process.cache_compilations(default_cache())
    import jax

    from coatt_jax.kernels import convolution, gathers, products, recurrence, scoring

    training = [scoring.tanh_score, scoring.weighted_sum, products.affine, recurrence.recur]
    training += [gathers.unpack, gathers.share]
    kernels = {"alternating": training, "parallel": training, "one": [products.product]}
    for name in sys.argv[1:]:
        calls = {}
        for kernel in [
            None,
            *kernels.get(name, [convolution.convolve, convolution.max_pool]),
        ]:
            if kernel:
                form = kernel.forms.pop("cpu")
            call = calls[kernel.plain.__name__ if kernel else ""] = work(name)
            jax.block_until_ready(call())
            if kernel:
                kernel.forms["cpu"] = form
        steps = max(1, round(0.5 / seconds(calls[""], 1, 1)))
        rounds = [[seconds(call, steps, 1, 0) for call in calls.values()] for _ in range(ROUNDS)]
        best = np.min(rounds, axis=0)
        slower = (f"{k} {t / best[0] - 1:+.1%}" for k, t in zip(calls, best, strict=True) if k)
        print(f"{name}, {1000 * best[0]:.1f} ms: {', '.join(slower)}", flush=True)


if __name__ == "__main__":
    main()
