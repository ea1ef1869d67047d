"""Whether sharing images or stopping early costs DAQUAR accuracy, on folds of its training images.

python -m benchmarks.departures --set data.dir=DIR
"""

import argparse
from typing import Any

import numpy as np

from benchmarks.ablation import train_fold
from coatt_jax.config import load_config
from coatt_jax.devices import process
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.pipeline.corpus import Split

SMALLER = {
    "backbone": "timm/resnet50.a1_in1k",
    "features.grid": 7,
    "model.width": 256,
    "model.hidden": 256,
    "train.learning_rate": 8e-4,
    "train.epochs": 60,
    "train.patience": 60,
}
ARMS: dict[str, dict[str, Any]] = {
    "shared": {},
    "independent": {"train.share_images": False},
    "question_only": {"model.name": "question_only"},
}
FOLDS, HALVINGS = 4, 200


class Recording(Evaluator):
    """Keeps each epoch's credit for each validation question."""

    epochs: tuple[np.ndarray, ...] = ()

    def accuracy(self, variables: Any, split: Split) -> float:
        self.epochs += (self.credit(split, self.predict(variables, split)),)
        return 100 * float(self.epochs[-1].mean())


def stopped(credit: np.ndarray, images: np.ndarray, patience: int, seed: int) -> float:
    """The accuracy on half of the images, at the epoch that the other half picks."""
    picks = (np.random.default_rng(seed).random(images.max() + 1) < 0.5)[images]
    curve = credit[:, picks].mean(1)
    end = next(
        (n for n in range(len(curve)) if n - curve[: n + 1].argmax() >= patience), len(curve)
    )
    best = len(curve[: end + 1]) - 1 - curve[: end + 1][::-1].argmax()
    return 100 * credit[best, ~picks].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE")
    given = dict(each.split("=", 1) for each in parser.parse_args().set)
    process.restart_with_settings()
    for name, arm in ARMS.items():
        for fold in range(FOLDS):
            config = load_config("daquar", SMALLER | arm | given | {"seed": fold})
            run: Any = train_fold(config, fold, (), Recording, lists=True)[0]
            credit, images = np.array(run.epochs), run.corpus.splits["val"].images
            rules = [[stopped(credit, images, p, i) for i in range(HALVINGS)] for p in (5, 15, 30)]
            late = 100 * credit[len(credit) // 2 :].mean()
            print(
                f"{name}, fold {fold}: {late:.2f}, stopped {np.mean(rules, 1).round(2)}", flush=True
            )


if __name__ == "__main__":
    main()
