"""How a model's answers hold when its questions are put otherwise.

python -m benchmarks.wording MODEL REWORDED.jsonl PHOTOS

Each line has an image, a question, an answer, and `reworded` or `translated` questions, or else
an `opposite` yes/no question, whose right answer is the other one.
"""

import json
import random
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import coatt_jax
from coatt_jax.devices import process
from coatt_jax.inference.answerer import Answerer
from coatt_jax.storage import default_cache
from coatt_jax.text import answer_key

FLIPPED = {"yes": "no", "no": "yes"}
COURTESIES = {
    "courtesy": "Hi! I was wondering, {}",
    "another courtesy": "Pardon the interruption; my colleague would love to learn: {} Ta!",
    "unpunctuated courtesy": "Could you please tell me {}",
}


def swapped(question: str, rng: random.Random) -> str:
    """Two neighbouring letters change places."""
    i = rng.choice([i for i in range(len(question) - 1) if question[i : i + 2].isalpha()])
    return question[:i] + question[i + 1] + question[i] + question[i + 2 :]


def report_opposites(model: Answerer, rows: list[dict[str, str]], image_directory: Path) -> None:
    for key in ("question", "opposite"):
        pairs = [(image_directory / row["image"], row[key]) for row in rows]
        answers = model.answer_all(pairs, evidence=False)
        expected = [row["answer"] if key == "question" else FLIPPED[row["answer"]] for row in rows]
        is_right = np.equal([answer_key(each.answer) for each in answers], expected)
        is_sure = np.array([each.sure for each in answers])
        print(
            f"{key}: {is_right.mean():.1%} right, {is_sure.mean():.1%} sure, "
            f"{np.mean(is_sure & ~is_right):.1%} sure and wrong"
        )


def main() -> None:
    process.restart_with_settings()
    process.cache_compilations(default_cache())
    model, rng = coatt_jax.load(sys.argv[1]), random.Random(0)
    rows = [json.loads(line) for line in Path(sys.argv[2]).read_text("utf-8").splitlines()]
    if "opposite" in rows[0]:
        report_opposites(model, rows, Path(sys.argv[3]))
        return
    written, photos = (
        [row["question"] for row in rows],
        [Path(sys.argv[3], row["image"]) for row in rows],
    )
    wordings = {
        "as written": written,
        **{key: [row[key] for row in rows] for key in ("reworded", "translated") if key in rows[0]},
        **{name: list(map(form.format, written)) for name, form in COURTESIES.items()},
        "two letters swapped": [swapped(question, rng) for question in written],
    }
    answers = model.answer_all(
        pair for each in wordings.values() for pair in zip(photos, each, strict=True)
    )
    said = np.reshape([answer_key(each.answer) for each in answers], (len(wordings), -1))
    truth = [answer_key(row["answer"]) for row in rows]
    is_sure = np.reshape([each.sure for each in answers], said.shape)
    for name, each, sure in zip(wordings, said, is_sure, strict=True):
        right, changed = np.mean(each == truth), np.mean(each != said[0])
        print(f"{name}: {right:.1%} right, {changed:.1%} changed, {sure.mean():.1%} sure")

    def seconds(question: str) -> float:
        start = time.perf_counter()
        model.answer(photos[0], question)
        return time.perf_counter() - start

    print(f"A further question: {1000 * statistics.median(map(seconds, written)):.0f} ms")


if __name__ == "__main__":
    main()
