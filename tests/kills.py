"""Kills runs at random moments, resumes them, and compares their weights with an undisturbed run's.

    python -m tests.kills --kills=20

The tests take a few of these kills; this script takes the full set.
"""

import argparse
import json
import random
import signal
import tempfile
import time
from pathlib import Path

from tests.cli import TINY, coatt, start


def _epochs(run):
    return sum(len(path.read_text().splitlines()) for path in run.glob("metrics.jsonl"))


def _saving(run):
    return any(not (each / "manifest.json").exists() for each in run.glob("checkpoints/*"))


# How to tell that a moment has come, from the workdir and the log; and how long to go on after it.
MOMENTS = {
    "extraction": (lambda run, log: "Extracting features" in log, 0.3),
    "start": (lambda run, log: "Training on" in log, 1.0),
    "training": (lambda run, log: any(run.glob("checkpoints/*/manifest.json")), 0.3),
    "save": (lambda run, log: _epochs(run) > 1 and _saving(run), 0.02),
    "export": (lambda run, log: (run / "model").exists(), 0.002),
    "scoring": (lambda run, log: (run / "model/model.json").exists(), 0.2),
    "any": (lambda run, log: True, 5.0),
}


def flags(folder):
    """A run that saves often, with a feature store of its own."""
    return [
        *TINY,
        f"--workdir={folder}/run",
        f"--config.cache_dir={folder}/cache",
        "--config.train.save_seconds=0.2",
    ]


def outcome(run):
    """The weights, the scores and the learning curve."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return (
        (run / "model/weights.safetensors").read_bytes(),
        json.loads((run / "results.json").read_text()),
        [(row["step"], row["loss"], row["val_accuracy"]) for row in rows],
    )


def await_moment(process, moment, run, log):
    while not MOMENTS[moment][0](run, log.read_text()):
        assert process.poll() is None, f"The run ended before {moment}:\n{log.read_text()}"
        time.sleep(0.002)


def interrupt(folder, moment, delay=0.0, number=signal.SIGKILL, extra_flags=()):
    """Starts the run, signals it at `moment`, and returns its exit code."""
    with (folder / "log").open("w") as log:
        process = start(*flags(folder), *extra_flags, stderr=log, stdout=None)
        await_moment(process, moment, folder / "run", folder / "log")
        time.sleep(delay)
        process.send_signal(number)
        return process.wait(300)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, killed = random.Random(arguments.seed), 0
    with tempfile.TemporaryDirectory() as scratch:
        coatt(*flags(Path(scratch)))
        expected = outcome(Path(scratch, "run"))
        while killed < arguments.kills:
            moment, folder = (
                list(MOMENTS)[killed % len(MOMENTS)],
                Path(tempfile.mkdtemp(dir=scratch)),
            )
            delay = rng.uniform(0, MOMENTS[moment][1])
            if interrupt(folder, moment, delay) != -signal.SIGKILL:
                continue  # It had finished, so this one does not count.
            killed += 1
            coatt(*flags(folder))
            assert outcome(folder / "run") == expected, f"{moment} + {delay:.3f} s"
            print(f"{killed}. Killed {delay:.3f} s into {moment}: identical", flush=True)


if __name__ == "__main__":
    main()
