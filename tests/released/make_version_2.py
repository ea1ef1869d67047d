"""Makes version_2.tar.xz. It runs only with commit 4955d55 first on the path:

PYTHONPATH=CHECKOUT_OF_4955d55 python tests/released/make_version_2.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import coatt_jax
from tests import tiny_towers

SETTINGS = {
    "backbone": "siglip",
    "precision": "float32",
    "cache_dir": "cache",
    "model.text_encoder": "bert",
    "model.members": 2,
    "model.width": 4,
    "train.batch_size": 16,
    "train.anneal_steps": 20,
}
QUESTIONS = ["Is it dark?", "how bright, is this one", "is it " + "dark " * 20 + "this one"]


def train_model(epoch_count):
    settings = SETTINGS | {"train.epochs": epoch_count}
    return coatt_jax.train("questions.csv", images="photos", workdir="run", settings=settings)


def main():
    target, rng = Path(__file__).absolute().with_name("version_2"), np.random.default_rng(0)
    os.chdir(tempfile.mkdtemp())
    tiny_towers.siglip(Path("siglip"))
    tiny_towers.bert(Path("bert"))
    Path("photos").mkdir()
    rows = ["image,question,answer"]
    for i in range(31):
        pixels = rng.integers(128, size=(2, 2, 3), dtype=np.uint8) + np.uint8(i % 2 * 100)
        Image.fromarray(pixels).resize((32, 32), Image.Resampling.NEAREST).save(f"photos/{i}.png")
        rows += [f"{i}.png,is it dark?,{('yes', 'no')[i % 2]}"]
        rows += [f'{i}.png,"how bright, is this-one?",{i % 2}']
    Path("questions.csv").write_text("\n".join(rows[:-2]))  # Photo 30 is new to the model.

    model = train_model(2).model
    expected = [
        [photo, model.answer(photo, question).to_json()]
        for photo in ("photos/0.png", "photos/30.png")
        for question in QUESTIONS
    ]
    Path("expected.json").write_text(json.dumps(expected))
    Path("run/report.html").unlink()
    for directory in ["cache/hashes", "cache/texts", *Path().glob("cache/*/*/verified")]:
        shutil.rmtree(directory, ignore_errors=True)
    shutil.make_archive(str(target), "xztar")


if __name__ == "__main__":
    main()
