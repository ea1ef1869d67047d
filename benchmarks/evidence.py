"""Whether a run's evidence maps point at the thing asked about, and whether the model needs it.

    python -m benchmarks.evidence WORKDIR [--boxes=POINTING.jsonl --photos=DIR]

Each line of `--boxes` has an image, a question, the name of its `thing`, and that thing's `boxes`:
left, top, right and bottom as fractions. Prints one line of JSON.
"""

import argparse
import itertools
import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

import coatt_jax
from coatt_jax import metrics
from coatt_jax.devices import process
from coatt_jax.jobs.data import load_dataset
from coatt_jax.photos.decoding import load_image
from coatt_jax.storage import Folder, default_cache

HIDDEN_SHARE = 0.2


def peak(weights: np.ndarray) -> np.ndarray:
    """The middle of the strongest region, across and down."""
    return (np.array(np.unravel_index(weights.argmax(), weights.shape))[::-1] + 0.5) / len(weights)


def pointing(model: Any, rows: list[dict[str, Any]], photos: Path) -> dict[str, float]:
    """A peak counts within half a region of a box."""
    answers = model.answer_all((photos / row["image"], row["question"]) for row in rows)
    slack = 0.5 / model.saved.encoder.grid

    def hits(points: list[np.ndarray]) -> float:
        boxes = (np.array(row["boxes"]) for row in rows)
        inside = [
            ((box[:, :2] - slack <= point) & (point <= box[:, 2:] + slack)).all(1).any()
            for point, box in zip(points, boxes, strict=True)
        ]
        return 100 * float(np.mean(inside))

    peaks = [peak(each.evidence) for each in answers]
    moved = [
        np.abs(a - b).max() > 3 * slack
        for (one, a), (other, b) in itertools.combinations(zip(rows, peaks, strict=True), 2)
        if one["image"] == other["image"] and one["thing"] != other["thing"]
    ]
    return {
        "pointing, evidence": hits(peaks),
        "pointing, attention": hits(
            [peak(np.sum([*a.image_attention.values()], 0)) for a in answers]
        ),
        "pointing, the centre": hits([np.full(2, 0.5)] * len(rows)),
        "pairs about different things in one photo": len(moved),
        "… whose peaks are not neighbours": int(np.sum(moved)),
    }


def hiding(model: Any, config: ConfigDict, count: int) -> dict[str, float]:
    """Accuracy when a fifth of the regions lose their features, or their pixels turn grey."""
    dataset, rng = load_dataset(config), np.random.default_rng(0)
    examples = [e for e in dataset.test if dataset.scoring != "set" or len(e.answers) == 1]
    examples = random.Random(0).sample(examples, min(count, len(examples)))
    said: dict[str, list[str]] = defaultdict(list)
    for example in examples:
        photo, asked = load_image(example.image), example.question
        whole, pixels = model.answer(photo, asked), np.array(photo)
        said["nothing"].append(whole.answer)
        side = len(whole.evidence)
        down, across = (np.arange(n) * side // n for n in pixels.shape[:2])
        for name, ranks in {"evidence": whole.evidence, "random": rng.random((side, side))}.items():
            hidden = ranks > np.quantile(ranks, 1 - HIDDEN_SHARE)
            features = np.array(model.features(photo))
            features[np.flatnonzero(hidden)] = 0  # The layer means follow the regions, and stay.
            said[f"{name}, features"].append(model.answer_features(features, [asked])[0].answer)
            grey = np.where(hidden[down][:, across, None], np.uint8(128), pixels)
            said[f"{name}, pixels"].append(model.answer(grey, asked).answer)
    return {
        f"hiding {name}": 100 * float(metrics.correctness(examples, each, dataset.scoring).mean())
        for name, each in said.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("workdir", "--boxes", "--photos"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--questions", type=int, default=500, help="test questions for hiding")
    given, found = parser.parse_args(), dict[str, float]()
    process.restart_with_settings()
    process.cache_compilations(default_cache())
    model = coatt_jax.load(given.workdir)
    if given.boxes:
        rows = list(map(json.loads, given.boxes.read_text("utf-8").splitlines()))
        found |= pointing(model, rows, given.photos)
    if given.questions:
        config = ConfigDict(Folder(given.workdir).read_json("config.json"))
        found |= hiding(model, config, given.questions)
    print(json.dumps({name: round(x, 1) for name, x in found.items()}, ensure_ascii=False))


if __name__ == "__main__":
    main()
