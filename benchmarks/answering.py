"""Times one answer through HTTP and Python, and a folder through the command line, beside BLIP.

    python -m benchmarks.answering MODEL PHOTOS [--torch_python=PYTHON]

Prints one line of JSON. PHOTOS is a folder of at least 250 distinct JPEG files.
"""

import argparse
import io
import itertools
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from PIL import Image

import coatt_jax
from benchmarks.blip import QUESTIONS
from benchmarks.processes import coatt, running_until, torch_figures, wall_seconds
from benchmarks.timing import median_ms

Ask = Callable[[bytes, str], object]


def one_at_a_time(name: str, ask: Ask, photos: list[bytes]) -> dict[str, float]:
    def enlarged(photo: bytes) -> bytes:
        Image.open(io.BytesIO(photo)).resize((4000, 3000)).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    def new(photo: bytes) -> object:
        return ask(photo, QUESTIONS[0])

    new(photos[0])
    return {
        f"{name}, a new photo, ms": median_ms(new, photos[1:]),
        f"{name}, a further question, ms": median_ms(lambda q: ask(photos[0], q), QUESTIONS * 8),
        f"{name}, a new 12-megapixel photo, ms": median_ms(new, list(map(enlarged, photos[:5]))),
    }


def http(model: Path, photos: list[bytes]) -> dict[str, float]:
    with running_until(coatt("serve", f"--model={model}", "--port=0"), r"http://[\d.:]+") as url:

        def ask(photo: bytes, question: str) -> None:
            form = {"question": question}
            requests.post(f"{url}/api/answer", form, files={"image": photo}).raise_for_status()

        def rate(clients: int, batch: list[bytes]) -> float:
            with ThreadPoolExecutor(clients) as pool:
                start = time.perf_counter()
                list(pool.map(ask, batch, itertools.cycle(QUESTIONS)))
                return len(batch) / (time.perf_counter() - start)

        found = one_at_a_time("HTTP", ask, photos[:10])
        for clients, batch in ((1, photos[10:50]), (8, photos[50:90])):
            found[f"HTTP, {clients} at once, new photos a second"] = rate(clients, batch)
            found[f"HTTP, {clients} at once, further questions a second"] = rate(clients, batch * 3)
        return found


def folder(model: Path, paths: list[Path]) -> dict[str, float]:
    """The rate is that of the photos beyond the first 50, so that starting does not count."""
    with tempfile.TemporaryDirectory() as scratch:
        command = coatt("predict", f"--model={model}", f"--image_dir={scratch}", "--question=what?")
        seconds = []
        for part in (paths[:50], [], paths[50:]):
            for path in part:
                shutil.copy(path, scratch)
            seconds.append(wall_seconds(command))
    rate = len(paths[50:]) / (seconds[2] - seconds[1])
    return {"predict --image_dir, 50 photos, s": seconds[1], "… further photos a second": rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "photos"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--torch_python", help="a Python with PyTorch and transformers")
    given = parser.parse_args()
    paths = sorted(given.photos.glob("*.jpg"))[:250]
    photos = [path.read_bytes() for path in paths]
    found = http(given.model, photos) | folder(given.model, paths)
    if given.torch_python:
        found |= torch_figures("blip", *paths[:10], python=given.torch_python)
    found |= one_at_a_time("Python", coatt_jax.load(given.model).answer, photos[:10])
    print(json.dumps(found))


if __name__ == "__main__":
    main()
