"""Trains without a fifth of COCO-QA's object answers, and then offers each among ten choices.

python -m benchmarks.new_answers --set data.dir=DIR
"""

import argparse
import random
import tempfile

import numpy as np

import coatt_jax
from coatt_jax.config import load_config
from coatt_jax.devices import process
from coatt_jax.features.extract import extract
from coatt_jax.jobs.data import load_dataset
from coatt_jax.storage import local_cache

CHOICES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE")
    config = load_config(
        "coco_qa:best", dict(each.split("=", 1) for each in parser.parse_args().set)
    )
    process.restart_with_settings()
    process.cache_compilations(local_cache(config.cache_dir))
    dataset, rng = load_dataset(config), random.Random(0)
    train = dataset.train + dataset.val
    objects = sorted({e.answers[0] for e in train if e.type == "object"})
    new = set(rng.sample(objects, len(objects) // 5))
    rows = [
        {"image": e.image, "question": e.question, "answer": e.answers[0]}
        for e in train
        if e.answers[0] not in new
    ]
    with tempfile.TemporaryDirectory() as workdir:
        settings = {"cache_dir": config.cache_dir}
        model = coatt_jax.train(rows, test=rows[:2], workdir=workdir, settings=settings).model

    asked = [e for e in dataset.test if e.type == "object" and e.answers[0] in objects]
    for name, wanted in (("New", True), ("Known", False)):
        examples, right = [e for e in asked if (e.answers[0] in new) == wanted][:400], []
        features = extract([e.image for e in examples], model.saved.encoder, config.cache_dir)
        for i, e in enumerate(examples):
            choices = sorted(
                [*rng.sample([o for o in objects if o != e.answers[0]], CHOICES - 1), *e.answers]
            )
            (answer,) = model.answer_features(features.read(np.array(i)), [e.question], 1, choices)
            right.append(answer.answer == e.answers[0])
        print(f"{name} answers: {np.mean(right):.1%} of {len(right)}")


if __name__ == "__main__":
    main()
