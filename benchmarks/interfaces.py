"""Times a trained run through the command line.

    python -m benchmarks.interfaces WORKDIR TRAINING_FLAG...

Prints one line of JSON. The run is left as it is: resuming is timed on a copy.
"""

import csv
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from ml_collections import ConfigDict

from benchmarks.processes import coatt, running_until, wall_seconds
from coatt_jax.datasets import Example
from coatt_jax.jobs.data import load_dataset


def first_step_seconds(run: Path, flags: list[str], scratch: Path) -> float:
    """From the start of the process until the bar counts two steps, when the first has ended."""
    copy = shutil.copytree(run, scratch / "copy")
    step = max(int(path.name) for path in (copy / "checkpoints").iterdir())
    more = ["--config.train.epochs=9999", "--config.train.patience=9999", f"--workdir={copy}"]
    start = time.perf_counter()
    with running_until(coatt(*flags, *more), rf"\b{step + 2}/\d+"):
        return time.perf_counter() - start


def command_line(run: Path, examples: list[Example], scratch: Path) -> dict[str, float]:
    one = coatt(
        "predict", f"--model={run}", f"--image={examples[0].image}", "--question=what is it"
    )
    with (scratch / "table.csv").open("w") as file:
        csv.writer(file).writerows([("image", "question"), *(e[1:3] for e in examples)])
    commands = {
        "--help, s": coatt("--help"),
        "predict, s": one,
        "predict --plot, s": [*one, f"--plot={scratch}/plot.png"],
        f"predict --table of {len(examples)} questions on {len({e.image for e in examples})} "
        "photos, s": coatt("predict", f"--model={run}", f"--table={scratch}/table.csv"),
    }
    found = {name: min(wall_seconds(c) for _ in range(2)) for name, c in commands.items()}
    wrong = coatt("--config=coco_qa", "--config.train.batch_sise=1")
    start = time.perf_counter()
    with running_until(wrong, "Error"):
        return found | {"A config error, s": time.perf_counter() - start}


def main() -> None:
    run, flags = Path(sys.argv[1]), sys.argv[2:]
    test = load_dataset(ConfigDict(json.loads((run / "config.json").read_text()))).test
    paths = list(dict.fromkeys(example.image for example in test))[:42]
    with tempfile.TemporaryDirectory() as scratch:
        found = command_line(run, [e for e in test if e.image in paths], Path(scratch))
        found["A resumed run's first step, s"] = first_step_seconds(run, flags, Path(scratch))
    print(json.dumps(found))


if __name__ == "__main__":
    main()
