"""Milliseconds for one answer from BLIP in transformers, from a photo's bytes to its text.

    python -m benchmarks.blip PHOTO...

A further question keeps the photo's features. Prints one line of JSON. Needs only PyTorch's side.
"""

import argparse
import io
import json
import statistics
import time
from pathlib import Path
from typing import Any

NAME = "Salesforce/blip-vqa-base"
QUESTIONS = ("what is on the table", "what is the color of the wall", "how many people are there")


def main() -> None:
    import torch
    from PIL import Image
    from transformers import BlipForQuestionAnswering, BlipProcessor

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--dtype", choices=("bfloat16", "float32"), default="bfloat16")
    given = parser.parse_args()
    dtype, processor = getattr(torch, given.dtype), BlipProcessor.from_pretrained(NAME)
    model: Any = BlipForQuestionAnswering.from_pretrained(NAME, dtype=dtype).eval()
    look, new, further = model.vision_model.forward, [], []

    def ask(question: str, pixels: Any) -> str:
        ids = processor(text=question, return_tensors="pt")
        return processor.decode(model.generate(**ids, pixel_values=pixels, max_new_tokens=10)[0])

    with torch.inference_mode():
        for photo in (path.read_bytes() for path in given.photos):
            start = time.perf_counter()
            image = Image.open(io.BytesIO(photo)).convert("RGB")
            pixels = processor(images=image, return_tensors="pt")["pixel_values"].to(dtype)
            seen = look(pixels)
            model.vision_model.forward = lambda seen=seen, **_: seen
            ask(QUESTIONS[0], pixels)
            new.append(time.perf_counter() - start)
            for question in QUESTIONS[1:]:
                start = time.perf_counter()
                ask(question, pixels)
                further.append(time.perf_counter() - start)
    times = {"BLIP, a new photo, ms": new, "BLIP, a further question, ms": further}
    print(json.dumps({name: 1000 * statistics.median(each) for name, each in times.items()}))


if __name__ == "__main__":
    main()
