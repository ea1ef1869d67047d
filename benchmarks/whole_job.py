"""Times the job on one's own data, from nothing cached but weights to scores, beside a script.

    python -m benchmarks.whole_job TRAIN.csv TEST.csv PHOTOS --script=probe.py --photos=300

The tables have the columns image, question and answer. The script takes the same three arguments
and `--dtype`, and prints JSON with an `accuracy`. Prints one line of JSON.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any

from benchmarks.processes import ROOT, coatt, equal_terms, output

# Each phase ends at the last line of the log that begins so.
PHASES = {
    "Starting, and checking the photos": "Extracting features",
    "Extraction": "train: ",
    "Reading the questions": "Read the questions",
    "SigLIP's text tower, and the frozen variables": "Training on",
    "Training, with its compilation": "Epoch ",
    "Stacking, doubt and scores": "Accuracy on",
    "Report": "The results and",
}


def sample(table: Path, share: float, target: Path) -> set[str]:
    """Writes the rows of that share of the photos, and returns those. A larger share adds to it."""
    with table.open(encoding="utf-8", newline="") as file:
        rows = [(row["image"], row["question"], row["answer"]) for row in csv.DictReader(file)]
    photos = sorted({row[0] for row in rows}, key=lambda name: zlib.crc32(name.encode()))
    kept = set(photos[: round(share * len(photos))])
    with target.open("w", encoding="utf-8", newline="") as file:
        header = ("image", "question", "answer")
        csv.writer(file).writerows([header, *(row for row in rows if row[0] in kept)])
    return kept


def ours(
    tables: list[Path], photos: Path, cache: Path, workdir: Path, variant: str
) -> dict[str, Any]:
    keys = dict(zip(("train", "test", "image_dir"), (*tables, photos), strict=True))
    flags = [f"--config.data.{key}={value}" for key, value in keys.items()]
    command = coatt(
        f"--config=custom:{variant}", f"--config.cache_dir={cache}", f"--workdir={workdir}", *flags
    )
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True
    ) as run:
        log = [(time.perf_counter() - start, line.strip()) for line in run.stderr or ()]
    if run.returncode:
        raise RuntimeError("\n".join(line for _, line in log[-20:]))
    seconds, so_far, phases = time.perf_counter() - start, 0.0, {}
    for phase, ending in PHASES.items():
        end = max((at for at, line in log if line.startswith(ending)), default=so_far)
        phases[phase], so_far = round(end - so_far, 1), end
    test = json.loads((workdir / "results.json").read_text())["test"]
    embedded = [line for _, line in log if line.startswith(("Extracting", "Reading"))]
    found = {"seconds": round(seconds, 1), "accuracy": test["accuracy"]}
    return found | {"phases": phases, "embedded": embedded}


def theirs(python: str, script: Path, tables: list[Path], photos: Path) -> dict[str, Any]:
    flag, environment = equal_terms()
    start = time.perf_counter()
    printed = output(python, script, *tables, photos, flag, environment=environment)
    return json.loads(printed.splitlines()[-1]) | {"seconds": round(time.perf_counter() - start, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "folder", "--script", "--workdir"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--torch_python", default=sys.executable, help="a Python with PyTorch")
    parser.add_argument("--photos", type=int, default=sys.maxsize, help="by default, all")
    parser.add_argument(
        "--variants", nargs="+", default=["fast", "best"], help="each from no cache"
    )
    parser.add_argument("--again", action="store_true", help="then train with a tenth more")
    given, found = parser.parse_args(), dict[str, Any]()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tables = [scratch / "train.csv", scratch / "test.csv"]

        def take(share: float) -> int:
            return len(sample(given.train, share, tables[0]) | sample(given.test, share, tables[1]))

        found["photos"] = take(share := min(given.photos / take(1), 1))
        if given.script:
            found["script"] = theirs(given.torch_python, given.script, tables, given.folder)
        for variant in given.variants:
            workdir = (given.workdir or scratch) / variant
            found[variant] = ours(
                tables, given.folder, scratch / f"{variant}_cache", workdir, variant
            )
        if given.again:
            found["photos_again"] = take(1.1 * share)
            found["again"] = ours(
                tables, given.folder, scratch / f"{variant}_cache", scratch / "again", variant
            )
    print(json.dumps(found))


if __name__ == "__main__":
    main()
