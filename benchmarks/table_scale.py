"""Times the reading of each format of table at two sizes, and reports the peak memory.

python -m benchmarks.table_scale
"""

import base64
import io
import json
import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from coatt_jax.config import load_config
from coatt_jax.jobs.data import load_dataset

SIZES = (2_000, 20_000)
ROWS_PER_PHOTO = 4


def write(folder: Path, count: int) -> list[Path]:
    rng, photos = np.random.default_rng(0), []
    for i in range(count // ROWS_PER_PHOTO):
        coarse = Image.fromarray(rng.integers(256, size=(24, 24, 3), dtype=np.uint8))
        coarse.resize((224, 224)).save(file := io.BytesIO(), "JPEG")
        photos += [(f"{i}.jpg", file.getvalue())] * ROWS_PER_PHOTO
        (folder / f"{i}.jpg").write_bytes(file.getvalue())
    names, contents = zip(*photos, strict=True)
    frame = pd.DataFrame({"image": names, "question": [f"Is it {i}?" for i in range(count)]})
    frame["answer"] = "yes"
    frame.to_csv(folder / "plain.csv")
    frame.to_json(folder / "pandas.json")
    frame.to_parquet(folder / "paths.parquet")
    # Distinct bytes in each row, which Parquet cannot hold as one.
    inside = [{"bytes": each + str(i).encode(), "path": None} for i, each in enumerate(contents)]
    frame.assign(image=inside).to_parquet(folder / "photos.parquet")
    frame.assign(image=inside).to_feather(folder / "photos.arrow", chunksize=1000)
    encoded = [base64.b64encode(each).decode() for each in contents]
    frame.assign(image=encoded).to_csv(folder / "base64.tsv", sep="\t")
    rows, said = frame.to_dict("records"), {"from_name": "answer", "value": {"text": ["yes"]}}
    turns = (("human", "question"), ("gpt", "answer"))
    shapes: dict[str, Any] = {
        "wrapped": {"data": rows},
        "llava": [
            {"image": r["image"], "conversations": [{"from": a, "value": r[b]} for a, b in turns]}
            for r in rows
        ],
        "label_studio": [{"data": row, "annotations": [{"result": [said]}]} for row in rows],
    }
    for name, value in shapes.items():
        (folder / f"{name}.json").write_text(json.dumps(value, indent=1))
    return sorted(path for path in folder.iterdir() if path.suffix != ".jpg")


def measure(table: Path) -> str:
    with tempfile.TemporaryDirectory() as cache:
        config, start = (
            load_config("custom", {"data.train": table, "cache_dir": cache}),
            time.time(),
        )
        load_dataset(config)
        seconds = time.time() - start
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return f"{table.stat().st_size / 1e6:.0f} MB in {seconds:.1f} s, peak {int(peak) / 1e3:.0f} MB"


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            for path in write(Path(scratch), size):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    print(f"{size:,} rows, {path.name}: {pool.apply(measure, [path])}", flush=True)
