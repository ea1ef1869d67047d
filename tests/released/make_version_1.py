"""Makes version_1.tar.xz. It runs only with commit 1cabe2c first on the path:

PYTHONPATH=CHECKOUT_OF_1cabe2c:$PWD python tests/released/make_version_1.py
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import coatt_jax
from tests.tiny_towers import siglip

FLAGS = [
    f"--config.{setting}"
    for setting in [
        "backbone=siglip",
        "precision=float32",
        "cache_dir=cache",
        "data.train=questions.csv",
        "data.image_dir=photos",
        "model.width=4",
        "train.batch_size=16",
        "train.anneal_steps=20",
        "train.learning_rate=0.01",
    ]
]
KINDS = ("alternating", "parallel", "abc_cnn", "lstm_qi", "question_only", "best")
QUESTION = "is it a dark one?"


def train(kind, workdir, epochs):
    sizes = ["--config.model.hidden=4"] * (kind != "best")
    sizes += ["--config.model.reduced_channels=2"] * (kind == "abc_cnn")
    flags = [f"--config=custom:{kind}", *FLAGS, *sizes]
    command = [*flags, f"--workdir={workdir}", f"--config.train.epochs={epochs}"]
    subprocess.run([sys.executable, "-m", "coatt_jax.main", *command], check=True)
    return flags


def main():
    target, rng = Path(__file__).absolute().with_name("version_1"), np.random.default_rng(0)
    os.chdir(tempfile.mkdtemp())
    siglip(Path("siglip"))
    Path("photos").mkdir()
    rows = ["image,question,answer"]
    for i in range(20):
        pixels = rng.integers(128, size=(2, 2, 3), dtype=np.uint8) + np.uint8(i % 2 * 100)
        Image.fromarray(pixels).resize((32, 32), Image.Resampling.NEAREST).save(f"photos/{i}.png")
        rows += [f"{i}.png,is it dark?,{('Yes.', 'no', 'yes', 'no')[i % 4]}"]
        rows += [f"{i}.png,how bright is this one?,{i % 2}"]
    Path("questions.csv").write_text("\n".join(rows))

    expected = {"question": QUESTION, "answers": {}, "runs": {}}
    for kind in KINDS:
        flags = train(kind, f"runs/{kind}", 2)
        shutil.copytree(f"runs/{kind}/model", f"models/{kind}")
        answer = coatt_jax.load(f"models/{kind}").answer("photos/0.png", QUESTION)
        expected["answers"][kind] = answer.to_json(attention=True)
        if kind in ("alternating", "best"):
            unwanted = shutil.ignore_patterns("model", "re*", "predictions*")
            shutil.copytree(f"runs/{kind}", f"half/{kind}", ignore=unwanted)
            train(kind, f"runs/{kind}", 4)
            epochs = Path(f"runs/{kind}/metrics.jsonl").read_text().splitlines()
            expected["runs"][kind] = {
                "flags": flags,
                "losses": [json.loads(line)["loss"] for line in epochs],
                "predictions": json.loads(Path(f"runs/{kind}/predictions.json").read_text()),
                "accuracy": json.loads(Path(f"runs/{kind}/results.json").read_text())["test"][
                    "accuracy"
                ],
            }
    Path("expected.json").write_text(json.dumps(expected))
    for unwanted in ["runs", "cache/compiled", "cache/hashes", *Path().glob("cache/*/*/verified")]:
        shutil.rmtree(unwanted, ignore_errors=True)
    shutil.make_archive(str(target), "xztar")


if __name__ == "__main__":
    main()
