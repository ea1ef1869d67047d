"""Answers with the files of `coatt export`: python exported.py ARTIFACT PHOTO QUESTION

It needs only jax, flatbuffers, pillow, regex and tokenizers.
"""

import json
import sys
from itertools import groupby
from pathlib import Path
from typing import Any
from unicodedata import normalize

import jax
import numpy as np
import regex
from PIL import Image, ImageOps
from tokenizers import Tokenizer

path, photo, question = sys.argv[1:]
model = jax.export.deserialize(bytearray(Path(path).read_bytes()))
about = json.loads(Path(f"{path}.about.json").read_bytes())

image = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
pixels = [np.array([image.resize((side, side), how)]) for side, how in about["images"]]


def pad(row: list[int], size: int) -> list[int]:
    return row + [-1] * (-len(row) % size)


text = normalize("NFKC", regex.sub(about["invisible_pattern"], "", question))
words = regex.findall(about["word_pattern"], text.lower().replace("−", "-"))[: about["max_words"]]
block, window = about["lengths"][0], about["lengths"][-1]
rows = [pad([about["words"].get(word, 1) for word in words], block)]
if "tokenizer" in about:
    settings = json.loads(about["tokenizer"]) | {"truncation": None}
    pieces: Any = Tokenizer.from_str(json.dumps(settings))
    pieces = pieces.compile() if hasattr(pieces, "compile") else pieces  # From tokenizers 1.0 on.
    runs = [list(run) for _, run in groupby(words, about["clause_marks"].__contains__)]
    subwords = []
    for part in (run[i : i + block] for run in runs for i in range(0, len(run), block)):
        text = regex.sub(about["needless_space"], "", " ".join(part))
        first, *inner, last = pieces.encode(text).ids
        for offset in range(0, len(inner) or 1, window - 2):
            subwords += pad([first, *inner[offset : offset + window - 2], last], window)
    rows += [pad([len(word) for word in words], block), subwords]
ids = [np.array([row], "i4") for row in rows]

probabilities = np.asarray(model.call(pixels, *ids))[0]
print(about["answers"][probabilities.argmax()], probabilities.max())
