"""How often a run's model is sure outside its own domain, and doubts what is inside it.

    python -m benchmarks.doubt WORKDIR OTHER_WORKDIR

Its test photos and questions are paired at random with the other run's. Prints lines of JSON.
"""

import collections
import json
import random
import sys

import numpy as np
from ml_collections import ConfigDict

import coatt_jax
from coatt_jax.devices import process
from coatt_jax.features.extract import extract
from coatt_jax.jobs.data import load_dataset
from coatt_jax.storage import Folder, default_cache

PAIRS = 500


def main() -> None:
    process.restart_with_settings()
    process.cache_compilations(default_cache())
    model = coatt_jax.load(sys.argv[1])
    configs = [ConfigDict(Folder(path).read_json("config.json")) for path in sys.argv[1:3]]
    own, other = (random.Random(0).sample(load_dataset(each).test, PAIRS) for each in configs)
    for name, shown, asked in (
        ("its own", own, own),
        ("other photos", other, own),
        ("other questions", own, other),
    ):
        store = extract([e.image for e in shown], model.saved.encoder, configs[0].cache_dir)
        answers = model.explain(
            store.read(np.arange(PAIRS)), [e.question for e in asked], [None] * PAIRS
        )
        doubts = (doubt for each in answers for doubt in each.doubts or ["sure"])
        counts = collections.Counter(doubt.partition(":")[0] for doubt in doubts)
        print(json.dumps({"given": name} | {k: 100 * n / PAIRS for k, n in sorted(counts.items())}))


if __name__ == "__main__":
    main()
