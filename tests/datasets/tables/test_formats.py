"""Every shape of table gives the same questions."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from coatt_jax.datasets.tables import arrow, files
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from coatt_jax.photos.decoding import load_image
from tests.datasets.tables.samples import (
    configured,
    picture,
    questions,
    save,
)

PLAIN = [
    {"image": f"{i // 2}.jpg", "question": f"What, {i}?", "answer": ("007", "red")[i % 2]}
    for i in range(6)
]
PAIRS = list(zip(PLAIN[::2], PLAIN[1::2], strict=True))
FRAME = pd.DataFrame(PLAIN)


def content(row):
    return Path("photos", row["image"]).read_bytes()


def holding(photo):
    return [row | {"image": photo(row)} for row in PLAIN]


def embedded():
    return pa.Table.from_pylist(holding(lambda row: {"bytes": content(row), "path": "x.png"}))


def written(write, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write(name)
    return name.partition("/")[0]


def stream(table, name, new=pa.ipc.new_stream):
    with new(name, table.schema) as writer:
        writer.write(table)


def as_json(value, **options):
    return save("q.json", json.dumps(value, **options))


def turns(pair, speaker, text, names):
    said = [each for row in pair for each in (f"<image>\n{row['question']}", row["answer"])]
    return [{speaker: names[i % 2], text: each} for i, each in enumerate(said)]


def annotation(cancelled=False, **answers):
    result = [
        {"from_name": f"answer_{about}", "to_name": about, "value": {"text": [said]}}
        for about, said in answers.items()
    ]
    return {"was_cancelled": cancelled, "result": result}


def listed():
    return [
        {"image": a["image"]} | {k: [a[k], b[k]] for k in ("question", "answer")} for a, b in PAIRS
    ]


def b64(row):
    return base64.b64encode(content(row)).decode()


SHAPES = {
    "parquet by path": lambda: written(FRAME.to_parquet, "q.parquet"),
    "parquet with photos": lambda: written(lambda n: pq.write_table(embedded(), n), "q.parquet"),
    "arrow file": lambda: written(lambda n: stream(embedded(), n, pa.ipc.new_file), "q.arrow"),
    "saved dataset": lambda: written(lambda n: stream(embedded(), n), "set/data-0-of-1.arrow"),
    "image dicts": lambda: as_json(holding(lambda row: {"path": row["image"], "bytes": None})),
    "base64": lambda: written(lambda n: pd.DataFrame(holding(b64)).to_csv(n, sep="\t"), "q.tsv"),
    "data URLs": lambda: as_json(holding(lambda row: f"data:image/png;base64,{b64(row)}")),
    "wrapped": lambda: as_json({"tags": ["a"], "info": {"data": []}, "data": PLAIN}, indent=1),
    "wrapped on a line": lambda: as_json({"version": 1, "questions": PLAIN}),
    "dict of lists": lambda: as_json(FRAME.to_dict("list")),
    **{
        f"pandas {orient}": lambda orient=orient: save("q.json", FRAME.to_json(orient=orient))
        for orient in ("columns", "index", "split", "table")
    },
    "lists": lambda: as_json(listed()),
    "printed lists": lambda: written(pd.DataFrame(listed()).to_csv, "q.csv"),
    "lists in parquet": lambda: written(pd.DataFrame(listed()).to_parquet, "q.parquet"),
    "nested pairs": lambda: as_json([{"image": a["image"], "qas": [a, b]} for a, b in PAIRS]),
    "llava": lambda: as_json(
        [
            {"image": p[0]["image"], "conversations": turns(p, "from", "value", ("human", "gpt"))}
            for p in PAIRS
        ]
    ),
    "chat": lambda: as_json(
        [
            {"images": [p[0]["image"]], "messages": turns(p, "role", "content", ("user", "bot"))}
            for p in PAIRS
        ]
    ),
    "label studio": lambda: as_json(
        [
            {
                "data": {
                    "image": f"/data/upload/1/0badf00d-{r['image']}",
                    "question": r["question"],
                },
                "annotations": [annotation(True, image="no"), annotation(image=r["answer"])],
            }
            for r in PLAIN
        ]
    ),
    "label studio with two questions": lambda: as_json(
        [
            {
                "data": {"image": a["image"], "q1": a["question"], "q2": b["question"]},
                "annotations": [annotation(q1=a["answer"], q2=b["answer"])],
            }
            for a, b in PAIRS
        ]
    ),
    "DataFrame": lambda: FRAME,
    "paths": lambda: holding(lambda row: Path(row["image"])),
    "bytes": lambda: pd.DataFrame(holding(content)),
    "PIL images": lambda: holding(lambda row: Image.open(io.BytesIO(content(row)))),
    "arrays": lambda: pd.DataFrame(holding(lambda row: np.asarray(picture(row["image"])))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_questions(shape):
    found = questions(SHAPES[shape]())
    assert [(load_image(e.image).tobytes(), e.question, e.answers) for e in found] == [
        (picture(row["image"]).tobytes(), row["question"], (row["answer"],)) for row in PLAIN
    ]
    assert all(len(str(example.cells)) < 400 for example in found)


def test_a_saved_dataset_gives_its_splits_and_the_names_of_its_labels():
    features = {"answer": {"_type": "ClassLabel", "names": ["no", "yes"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for split, photos in {"train": [1, 2], "validation": [3], "test": [4]}.items():
        rows = [{"image": i, "question": "Is it?", "answer": i % 2} for i in photos]
        table = pa.Table.from_pylist(rows, metadata=metadata).replace_schema_metadata(metadata)
        for name in ("data-00000-of-00001", "cache-12ab"):
            written(lambda n, table=table: stream(table, n), f"set/{split}/{name}.arrow")
    splits = load_dataset(configured(train="set")).splits.values()
    assert [[e.answers[0] for e in split] for split in splits] == [["yes", "no"], ["yes"], ["no"]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"image": 1, "question": ["a", "b"], "answer": ["x"]}], "2 questions, and not as many"),
        ([{"image": 1, "question": ["a", "b"], "answer": "x"}], "2 questions, and not as many"),
        ({"old": PLAIN, "new": PLAIN}, "'old', 'new' all hold questions"),
        (
            [PLAIN[0], {"image": 1, "conversations": [{"from": None}]}],
            "a conversation or an annotation",
        ),
        ([PLAIN[0] | {"image": "iVBORw0KGgo" + "A" * 50}], "cut short"),
    ],
)
def test_ambiguous_shapes_are_refused(rows, cause):
    with pytest.raises(UserError, match=cause):
        questions(as_json(rows))


def test_a_wrapped_row_is_named_by_its_line():
    with pytest.raises(UserError, match="line 8: no photo 'gone'"):
        questions(as_json({"data": [PLAIN[0], PLAIN[1] | {"image": "gone"}]}, indent=1))


def test_a_cell_may_hold_a_large_photo():
    picture("large", 512).save("photos/large.png", compress_level=0)
    path = save("q.csv", f"image,question\n{b64({'image': 'large.png'})},What?")
    assert load_image(questions(path)[0].image).size == (512, 512)


def test_parquet_photos_are_not_held_in_memory_together():
    rng = np.random.default_rng(0)
    table = pa.table({"image": [rng.bytes(20_000) for _ in range(3000)]})
    pq.write_table(table, "q.parquet", write_batch_size=16)
    del table
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() for _ in arrow.read(Path("q.parquet"), files.ARROW)]
    assert len(held) == 3000 and max(held) - before < 15e6  # Of 60 MB, in one row group.
