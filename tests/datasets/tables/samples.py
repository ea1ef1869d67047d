"""Small tables and their photos, in the current folder."""

import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
from PIL import Image

from coatt_jax.config import defaults
from coatt_jax.datasets.tables.dataset import read_questions
from coatt_jax.jobs.data import layout

HEADER = ["image", "question", "answer"]
ROWS = [
    ["0.jpg", "What is it, really; then?", "007"],
    ["1.jpg", 'Does it say "stop"?', "None"],
    ["2.jpg", "这是什么？", "NA"],
    ["3.jpg", "How many\nare there?", "2"],
    ["4.jpg", "=What?", "red, green"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CSV = delimited([HEADER, *ROWS])


def picture(name, size=8):
    """A different one for each name."""
    pixels = np.random.default_rng(list(str(name).encode())).integers(
        256, size=(8, 8, 3), dtype="u1"
    )
    return Image.fromarray(pixels).resize((size, size))


def add_photos(*names):
    for name in names:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        picture(name).save(Path("photos", name), "PNG")


def configured(**data):
    config = defaults()
    config.cache_dir = "cache"
    config.data.update({"name": "table", "image_dir": "photos"} | data)
    return config


def save(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def save_workbook(sheets, merge=""):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save("q.xlsx")
    return "q.xlsx"


def questions(path, **data):
    return read_questions(path, layout(configured(**data)))


def cells(examples):
    return [[Path(e.image).name, e.question, *e.answers] for e in examples]


def many(header="image,question,answer", row="{0},what {1}?,yes", images=range(30)):
    return "\n".join([header, *(row.format(i, j) for i in images for j in range(2))])
