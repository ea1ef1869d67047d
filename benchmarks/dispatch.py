"""The host's time for each training step with resident features, on simulated devices.

    python -m benchmarks.dispatch --devices=8

It samples, deals, places and dispatches four epochs of COCO-QA's size as the trainer does. The
program has the real state's arrays, at width 8, and only counts steps, so the devices take almost
no time. `cpu_ms_per_step` is the whole process's CPU time, over all its threads. Both
figures are medians of seven rounds.
"""

import argparse
import json
import tempfile
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import workload
from coatt_jax.devices.mesh import on_each_device, replicate
from coatt_jax.pipeline.batches import SAMPLED_BATCHES, training_dealer
from coatt_jax.pipeline.feed import Feed

QUESTIONS, IMAGES, EPOCHS, ROUNDS = 70_862, 41_664, 4, 7


def count_steps(state: Any, batches: Any, _: Any, bounds: jax.Array) -> tuple[Any, jax.Array]:
    return state._replace(step=state.step + bounds[1] - bounds[0]), jnp.zeros(len(batches.tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1)
    device_count = parser.parse_args().devices
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", device_count)

    narrow = {"model.width": 8, "model.hidden": 8}
    work = workload.Workload(workload.questions(QUESTIONS, IMAGES), 1, narrow)
    shapes = jax.eval_shape(work.initialize)
    work.state = replicate(work.mesh, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))
    work.run_steps = on_each_device(count_steps, work.mesh, donate=True)
    work.dealers["train"] = training_dealer(work.plan, device_count, "gpu")
    epoch_steps = work.plan.steps_per_epoch
    with tempfile.TemporaryDirectory() as directory:
        feed = Feed(workload.stored_features(directory, IMAGES, 1), work.mesh, "device")
    # This compiles, and passes the steps whose layouts the dealer has cached.
    work.train_range(feed, steps := range(2 * SAMPLED_BATCHES))
    rounds = []
    for _ in range(ROUNDS):
        steps = range(steps.stop, steps.stop + EPOCHS * epoch_steps)
        cpu_start, start = time.process_time(), time.perf_counter()
        work.train_range(feed, steps)
        rounds.append((time.process_time() - cpu_start, time.perf_counter() - start))
    cpu_ms, wall_ms = (np.median(rounds, axis=0) * 1000 / len(steps)).round(3).tolist()
    figures = {"cpu_ms_per_step": cpu_ms, "wall_ms_per_step": wall_ms}
    print(json.dumps({"devices": device_count, **figures}))


if __name__ == "__main__":
    main()
