"""Times a streamed epoch over a store of DAQUAR's size and over one ten times larger.

    python -m benchmarks.store_scale

It needs 13 GB of temporary disk and Linux. The model is tiny, so that reading is most of the work.
Each epoch runs in a fresh process, first with the store dropped from the page cache.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

from benchmarks.processes import figures
from coatt_jax.devices import process
from coatt_jax.storage import default_cache

IMAGES, QUESTIONS, CHANNELS = 1449, 6795, 2048


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.rglob("*.bin"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def private_gb() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e9


def epochs(folder: Path, scale: int) -> dict[str, float]:
    process.cache_compilations(default_cache())
    from benchmarks import workload
    from coatt_jax.pipeline.feed import Feed

    features = workload.stored_features(str(folder), IMAGES * scale, CHANNELS)
    split = workload.questions(QUESTIONS * scale, IMAGES * scale)
    work = workload.Workload(split, CHANNELS, {"model.width": 16, "model.hidden": 16})
    feed, found, peak = (
        Feed(features, work.mesh, "stream"),
        {"store_gb": features.nbytes / 1e9},
        0.0,
    )
    for name, steps in (
        ("warm_up", 3),
        ("cold", work.plan.steps_per_epoch),
        ("warm", work.plan.steps_per_epoch),
    ):
        if name == "cold":
            drop_from_page_cache(folder)
        start = time.perf_counter()
        for batch in feed.batches(work.dealers["train"], range(steps)):
            work.train(batch).block_until_ready()
            peak = max(peak, private_gb())
        found[f"{name}_seconds"] = round(time.perf_counter() - start, 2)
    return found | {"private_gb": round(peak, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, help="measure this one size, in this process")
    if scale := parser.parse_args().scale:
        process.restart_with_settings()
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(epochs(Path(folder), scale)))
    else:
        print(
            json.dumps({f"{n}x": figures("store_scale", f"--scale={n}") for n in (1, 10)}, indent=2)
        )


if __name__ == "__main__":
    main()
