import re
from pathlib import Path

import pytest

from coatt_jax.datasets import daquar
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.sources import make_config, write

TEXT = """what is on the desk in the image3 ?
book, scissor
what is on the left side of the image44 ?
garbage_bin
how many drawers are visible in th eimage7 ?
2
what is the table in the image12 made of in the image12 ?
wood
what is on the table image108 ?
cup
"""
FILES = {"qa.894.raw.train.txt": TEXT, "qa.894.raw.test.txt": TEXT}


def test_the_image_phrase_leaves_the_question_and_either_file_type_is_found(tmp_path):
    photos = {"nyu_depth_images/image3.png": b"x", "nyu_depth_images/image44.jpg": b"x"}
    data = load_dataset(make_config(tmp_path, "daquar", dir=write(tmp_path, FILES | photos)))
    assert [e.question for e in data.test] == [
        "what is on the desk ?",
        "what is on the left side ?",
        "how many drawers are visible ?",
        "what is the table made of ?",
        "what is on the table ?",
    ]
    assert [Path(e.image).name for e in data.test[:3]] == [
        "image3.png",
        "image44.jpg",
        "image7.png",
    ]
    assert (data.scoring, data.test[0].answers) == ("set", ("book", "scissor"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("garbage_bin\n", ""), "line 3: no answer"),
        (TEXT.replace(" in the image3", ""), "line 1: .* must name one image"),
        (TEXT.replace("cup\n", ""), "9 lines"),
    ],
)
def test_bad_lines_are_named(tmp_path, text, message):
    folder = write(tmp_path, FILES | {"qa.894.raw.test.txt": text})
    with pytest.raises(UserError, match=message):
        load_dataset(make_config(tmp_path, "daquar", dir=folder), images=False)


def test_scoring_fetches_the_text_alone(tmp_path, publisher, monkeypatch):
    publisher.files = {name: text.encode() for name, text in FILES.items()}
    monkeypatch.setattr(daquar, "SITE", publisher.url)
    config = make_config(tmp_path, "daquar", download=True)
    assert len(load_dataset(config, images=False).test) == 5
    with pytest.raises(UserError, match="nyu_depth_images.tar"):
        load_dataset(config)


@pytest.mark.parametrize(("reduced", "sizes"), [(False, (6795, 5673)), (True, (3876, 297))])
def test_the_real_files(tmp_path, real_data, reduced, sizes):
    config = make_config(tmp_path, "daquar", dir=str(real_data / "daquar"), reduced=reduced)
    data = load_dataset(config)
    assert (len(data.train) + len(data.val), len(data.test)) == sizes
    for example in data.train + data.val + data.test:
        assert not re.search(r"image\d", example.question)
        assert Path(example.image).exists()
