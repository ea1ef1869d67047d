"""Runs the speed benchmarks beside the PyTorch baseline, and prints Markdown tables.

    python -m benchmarks.speed --torch_python=PYTHON --data=DIR

The two sides take turns, `--repeats` times, and each keeps its best turn. The baseline runs in
each of its modes and keeps the best of those too. Peak memory is our highest and the baseline's
lowest. `--data` holds coco_qa_subset/ and daquar/; without it, the rows on real data are left out.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.processes import coatt, equal_terms, figures, output, torch_figures

RESNET = "timm/resnet50.a1_in1k"
BACKBONES = (
    "timm/vgg16.tv_in1k",
    "timm/resnet18.a1_in1k",
    RESNET,
    "facebook/dinov2-small",
    "google/siglip2-base-patch16-224",
)
SECTIONS = ("steps", "one", "small", "real", "extraction")
RATE = "questions_per_s"
Figures = dict[str, Any]


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.python, self.repeats = arguments.torch_python, arguments.repeats
        self.modes = [[], ["--compile"]]
        if arguments.device == "cuda":
            self.modes.append(["--compile=reduce-overhead"])
        self.device = f"--device={arguments.device}"
        self.steps = f"--steps={50 if arguments.device == 'cuda' else 1}"
        self.baselines: dict[tuple[str, ...], list[Figures]] = {}

    def baseline(self, *flags: str) -> Figures:
        """Takes one more turn, unless it has had them all, and gives the best so far."""
        turns = self.baselines.setdefault(flags, [])
        if len(turns) < self.repeats * len(self.modes):
            for mode in self.modes:
                given = (self.device, self.steps, *flags, *mode)
                turns.append(torch_figures("torch_baseline", *given, python=self.python))
        return {**max(turns, key=lambda t: t[RATE]), "peak_gb": min(t["peak_gb"] for t in turns)}

    def compare(self, name: str, theirs: tuple[str, ...], *ours: str, turns: int = 0) -> None:
        runs = []
        for _ in range(turns or self.repeats):
            baseline = self.baseline(*theirs)
            runs.append(figures(*ours))
        best = max(runs, key=lambda run: run[RATE])
        if "peak_gb" in best:
            best["peak_gb"] = max(run["peak_gb"] for run in runs)
        row(name, best, baseline)


def row(name: str, ours: Figures, theirs: Figures) -> None:
    share = f"{ours['share_of_limit']:.0%}" if "share_of_limit" in ours else ""
    memory = f"{ours['peak_gb']:.2f} / {theirs['peak_gb']:.2f}" if "peak_gb" in ours else ""
    mode = " (compiled)" if theirs.get("compile") else ""
    cells = f"{ours[RATE]:,.1f} | {theirs[RATE]:,.1f}{mode} | {ours[RATE] / theirs[RATE]:.2f}×"
    print(f"| {name} | {cells} | {share} | {memory} |", flush=True)


def shape(attention: str = "alternating", channels: int = 2048) -> tuple[str, str]:
    return f"--attention={attention}", f"--channels={channels}"


def real_data(sides: Comparison, data: Path, scratch: Path) -> Figures:
    """Epochs are timed from the end of one to the end of the next: validation and saves count."""
    for name, folder in (("coco_qa", "coco_qa_subset"), ("daquar", "daquar")):
        flags = [
            f"--config={name}",
            f"--config.data.dir={data / folder}",
            f"--config.backbone={RESNET}",
        ]
        baseline, run = sides.baseline(*shape()), scratch / name
        output(*coatt(*flags, f"--workdir={run}", "--config.train.epochs=3"))
        epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        seconds = (epochs[-1]["time"] - epochs[0]["time"]) / (len(epochs) - 1)
        row(f"Whole epoch, {folder}", {RATE: epochs[-1]["questions"] / seconds}, baseline)
        infer = (*shape(), "--task=infer", "--steps=3")
        sides.compare(f"Evaluation from the store, {folder}", infer, "evaluation", str(run))
    return figures("interfaces", run, *flags)


def extraction(sides: Comparison, backbones: list[str]) -> None:
    for backbone in backbones:
        best = {"jax": 0.0, "torch": 0.0}
        for _, side in itertools.product(range(sides.repeats), best):
            flags = (f"--side={side}", f"--backbone={backbone}")
            if side == "torch":
                found = torch_figures("extraction", *flags, python=sides.python)
            else:
                found = figures("extraction", *flags, equal_terms()[0])
            best[side] = max(best[side], found["images_per_s"])
        row(f"Extraction, {backbone} (photos)", {RATE: best["jax"]}, {RATE: best["torch"]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", default=sys.executable, help="a Python with PyTorch")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="the baseline's")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--backbones", nargs="+", default=BACKBONES)
    arguments = parser.parse_args()
    sides, interfaces = Comparison(arguments), {}

    print(
        "| Work | Ours, a second | PyTorch | Ratio | Share of the limit | Peak GB, ours / PyTorch |"
    )
    print("|---|---|---|---|---|---|")
    flags: tuple[str, ...]
    if "steps" in arguments.only:
        for attention, channels in itertools.product(("alternating", "parallel"), (512, 2048)):
            flags, name = (
                shape(attention, channels),
                f"Training step, {attention}, {channels} channels",
            )
            sides.compare(name, flags, "step", sides.steps, *flags)
            sides.compare(
                "… padded as the baseline is",
                flags,
                "step",
                sides.steps,
                *flags,
                "--padded",
                turns=1,
            )
        name = "Training step, ABC-CNN, 2048 channels (against co-attention)"
        sides.compare(name, shape(), "step", *shape(), "--model=abc_cnn")
    if "small" in arguments.only:
        flags = (*shape(channels=512), "--batch=32", "--steps=5")
        sides.compare("Training step, batch 32, 512 channels", flags, "step", *flags)
    if "one" in arguments.only:
        for channels in (512, 2048):
            flags = (*shape(channels=channels), "--batch=1", "--steps=100")
            name = f"One question from features, {channels} channels"
            sides.compare(name, (*flags, "--task=infer"), "step", *flags, "--task=one")
    if "real" in arguments.only and arguments.data:
        with tempfile.TemporaryDirectory() as scratch:
            interfaces = real_data(sides, arguments.data.absolute(), Path(scratch))
    if "extraction" in arguments.only:
        extraction(sides, arguments.backbones)
    if interfaces:
        print("\n| Interface | Measured |\n|---|---|")
        print("\n".join(f"| {name} | {value:.1f} |" for name, value in interfaces.items()))


if __name__ == "__main__":
    main()
