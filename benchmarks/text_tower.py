"""Sketched text vectors beside SigLIP's whole tower: their cost, and how well they agree.

    python -m benchmarks.text_tower TABLE.csv [--photos=FOLDER]

The table has the columns question and answer. All its words and answers are sketched, and a sample
of them is computed whole. Times are CPU seconds, with probing and compiling. Prints a line of JSON.
"""

import argparse
import csv
import json
import random
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from coatt_jax.encoders.encoder import Encoder, EncoderSpec, resolve
from coatt_jax.encoders.siglip_text import TEMPLATES, embed_texts, head_weights
from coatt_jax.encoders.sketch import sketch_texts
from coatt_jax.photos.decoding import load_image
from coatt_jax.text import tokenize
from coatt_jax.vectors import unit


def texts_by_kind(table: Path) -> dict[str, list[str]]:
    with table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    words = Counter(word for row in rows for word in tokenize(row["question"]))
    answers = sorted({row["answer"].lower().replace("_", " ") for row in rows})
    kinds = {each.format("X"): list(map(each.format, answers)) for each in TEMPLATES}
    return {"words": [word for word, _ in words.most_common(2000)], **kinds}


def photo_vectors(spec: EncoderSpec, paths: list[Path]) -> np.ndarray:
    encoder, head = Encoder(spec), head_weights(spec.backbones[0].name, spec.backbones[0].revision)
    features = encoder.encode([encoder.pixels(load_image(path)) for path in paths])
    return unit(np.asarray(head.module.apply({"params": head.params}, features)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--photos", type=Path, help="to compare which texts suit 16 of them best")
    parser.add_argument("--backbone", default="google/siglip2-base-patch16-224")
    parser.add_argument("--dtype", choices=("bfloat16", "float32"), default="float32")
    parser.add_argument("--sample", type=int, default=48, help="of each kind of text")
    parser.add_argument("--only_sample", action="store_true", help="sketch no more than that")
    given = parser.parse_args()
    spec, kinds = resolve(given.backbone, precision=given.dtype), texts_by_kind(given.table)
    tower, pick = spec.backbones[0], random.Random(0).sample
    samples = {kind: pick(each, min(given.sample, len(each))) for kind, each in kinds.items()}

    def timed(embed: Callable[..., np.ndarray], groups: dict[str, list[str]]) -> tuple[dict, float]:
        texts, start = sorted(set().union(*groups.values())), time.process_time()
        vectors = unit(embed(tower.name, tower.revision, texts, given.dtype))
        return dict(zip(texts, vectors, strict=True)), (time.process_time() - start) / len(texts)

    timed(embed_texts, {"": ["load the weights"]})
    whole, whole_seconds = timed(embed_texts, samples)
    sketched, seconds = timed(sketch_texts, samples if given.only_sample else kinds)
    found = {"texts": len(sketched), "ms, whole": 1e3 * whole_seconds, "ms": 1e3 * seconds}
    photos = given.photos and photo_vectors(spec, pick(sorted(given.photos.iterdir()), 16))
    for kind, texts in samples.items():
        true, ours = (np.stack([each[text] for text in texts]) for each in (whole, sketched))
        cosines = (unit(true - true.mean(0)) * unit(ours - true.mean(0))).sum(1)
        found |= {f"{kind}, centred cosine": cosines.mean(), f"{kind}, lowest": cosines.min()}
        if given.photos:
            scores = photos @ true.T, photos @ ours.T
            same = scores[0].argmax(1) == scores[1].argmax(1)
            alike = np.multiply(*(unit(each - each.mean(1, keepdims=True)) for each in scores)).sum(
                1
            )
            found[f"{kind}, same best text"] = same.mean()
            found[f"{kind}, correlation of scores"] = alike.mean()
    print(json.dumps({name: round(float(value), 3) for name, value in found.items()}))


if __name__ == "__main__":
    main()
