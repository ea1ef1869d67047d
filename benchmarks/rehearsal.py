"""Rehearses the main job at COCO-QA's full size, from an empty cache through one epoch to a report.

    python -m benchmarks.rehearsal cocoqa-2015-05-17.zip [--variants=best] [--fraction=0.02]

The questions are the real ones. The photos are generated and the towers tiny, and the archives come
from a server on the loopback interface. Each line of the job's log is printed with the CPU seconds
and the memory used so far. Further flags go to the job.
"""

import argparse
import functools
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.processes import ROOT
from coatt_jax.datasets import coco_qa
from tests import tiny_towers

PARTS = {"train": "train2014", "test": "val2014"}
PHOTO_SIDE = 32
# `python -m coatt_jax.main`, with every publisher's address replaced by the first argument.
JOB = """
import runpy, sys
from coatt_jax.datasets import coco, coco_qa
from coatt_jax.metrics import wordnet
site = sys.argv.pop(1)
def moved(source):
    return source._replace(url=f"{site}/{source.name}", size=1, sha256="")
coco_qa.SOURCE, wordnet.SOURCE = moved(coco_qa.SOURCE), moved(wordnet.SOURCE)
coco.SOURCES.update({part: moved(source) for part, source in coco.SOURCES.items()})
runpy.run_module("coatt_jax.main", run_name="__main__")
"""


def publish(archive: Path, fraction: float, site: Path) -> None:
    """The first `fraction` of each split, and a photo of noise for each image that it names."""
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(archive) as real, zipfile.ZipFile(site / coco_qa.SOURCE.name, "w") as text:
        for name in real.namelist():
            lines = real.read(name).splitlines(keepends=True)
            text.writestr(name, b"".join(lines[: round(fraction * len(lines))]))
        for split, part in PARTS.items():
            with zipfile.ZipFile(site / f"{part}.zip", "w") as photos:
                for image in sorted(set(map(int, text.read(f"{split}/img_ids.txt").split()))):
                    pixels = rng.integers(0, 256, (PHOTO_SIDE, PHOTO_SIDE, 3), np.uint8)
                    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG")
                    photos.writestr(f"{part}/COCO_{part}_{image:012d}.jpg", content.getvalue())


def tiny_flags(folder: Path, variants: str) -> list[str]:
    flags = [f"--config.backbone={tiny_towers.siglip(folder / 'siglip', PHOTO_SIDE, 16)}"]
    if "best" in variants.split(","):
        flags.append(f"--config.model.text_encoder={tiny_towers.bert(folder / 'bert')}")
    return flags


def run(command: list[str]) -> dict[str, float]:
    environment = os.environ | {"TQDM_MININTERVAL": "30", "no_proxy": "127.0.0.1"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)  # Compiling is counted.
    start = time.perf_counter()
    job = psutil.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True)
    for line in filter(str.strip, job.stderr):
        used = f"{sum(job.cpu_times()[:2]):6.0f} s {job.memory_info().rss / 1e9:5.1f} GB"
        print(used, line, end="", file=sys.stderr, flush=True)
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"The job ended with {os.waitstatus_to_exitcode(status)}.")
    return {
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "wall_seconds": round(time.perf_counter() - start),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("archive", type=Path, help="COCO-QA's text, as it is published")
    parser.add_argument("--variants", default="")
    parser.add_argument("--fraction", type=float, default=1.0)
    arguments, further = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        publish(arguments.archive, arguments.fraction, folder)
        flags = [
            f"--config=configs/coco_qa.py:{arguments.variants}".rstrip(":"),
            f"--workdir={folder}/run",
            f"--config.cache_dir={folder}/cache",
            "--config.train.epochs=1",
            *tiny_flags(folder, arguments.variants),
            *further,
        ]
        files = functools.partial(SimpleHTTPRequestHandler, directory=name)
        with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            site = f"http://127.0.0.1:{server.server_port}"
            figures = run([sys.executable, "-c", JOB, site, *flags])
        scored = json.loads((folder / "run/results.json").read_text())["test"]["questions"]
        report = (folder / "run/report.html").stat().st_size
        print(json.dumps(figures | {"test_questions": scored, "report_bytes": report}))


if __name__ == "__main__":
    main()
