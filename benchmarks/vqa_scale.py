"""Times reading and indexing generated files of VQA v2's real size, twice.

    python benchmarks/vqa_scale.py

It needs about 1 GB of temporary disk. Each run is a fresh process, and its time includes imports.
"""

import argparse
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any

# Questions and images in each official file.
SIZES = {
    "train2014": (443_757, 82_783),
    "val2014": (214_354, 40_504),
    "test2015": (447_793, 81_434),
}


class Words:
    """Made-up words, as unevenly common as real ones."""

    def __init__(self, count: int) -> None:
        self._words = [f"w{rank}" for rank in range(count)]
        self._weights = list(accumulate(1 / rank for rank in range(1, count + 1)))
        self._rng = random.Random(count)

    def draw(self, count: int) -> list[str]:
        return self._rng.choices(self._words, cum_weights=self._weights, k=count)


def write_list(path: Path, key: str, entries: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.write(f'{{"{key}": [')
        file.writelines(f"{', ' if i else ''}{json.dumps(e)}" for i, e in enumerate(entries))
        file.write("]}")


def annotation(number: int, image: int, answers: Words) -> dict[str, Any]:
    drawn = answers.draw(4)
    return {
        "question_type": "what is",
        "multiple_choice_answer": drawn[0],
        "answers": [
            {"answer": answer, "answer_confidence": "yes", "answer_id": i}
            for i, answer in enumerate(drawn[:1] * 6 + drawn, 1)
        ],
        "image_id": image,
        "answer_type": "other",
        "question_id": number,
    }


def generate(folder: Path) -> None:
    words, answers = Words(15_000), Words(160_000)
    for part, (count, images) in SIZES.items():
        questions = (
            {
                "image_id": i % images,
                "question": " ".join(words.draw(3 + i % 8)) + "?",
                "question_id": i,
            }
            for i in range(count)
        )
        write_list(folder / f"v2_OpenEnded_mscoco_{part}_questions.json", "questions", questions)
        if part != "test2015":
            annotations = (annotation(i, i % images, answers) for i in range(count))
            write_list(folder / f"v2_mscoco_{part}_annotations.json", "annotations", annotations)


def measure(folder: str) -> dict[str, float]:
    start = time.perf_counter()
    from coatt_jax.config.defaults import defaults
    from coatt_jax.jobs.data import load_dataset
    from coatt_jax.jobs.prepare import training_corpus

    config = defaults()
    config.cache_dir = f"{folder}/cache"
    config.data.update(name="vqa_v2", dir=folder, download=False, max_answers=1000)
    dataset = load_dataset(config, images=False)
    read = time.perf_counter()
    training_corpus(config, dataset)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "questions": sum(map(len, dataset.splits.values())),
        "read_seconds": round(read - start, 1),
        "total_seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(time.process_time(), 1),
        "peak_gb": round(peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024), 2),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        for run in ("first", "second"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results[run] = pool.submit(measure, folder).result()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
