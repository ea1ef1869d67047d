import itertools
import shutil
from pathlib import Path

import pytest

from coatt_jax import metrics
from coatt_jax.config import defaults
from coatt_jax.datasets import Example
from coatt_jax.datasets.fetch.download import Source
from coatt_jax.jobs.data import layout, load_dataset
from coatt_jax.metrics import wordnet
from coatt_jax.metrics.predictions import read_predictions
from coatt_jax.metrics.wups import wups
from tests.datasets.sources import make_config, write, zipped

PETS = [Example(0, "a", "?", ("cat",)), Example(1, "b", "?", ("cat", "dog"))]


@pytest.fixture(scope="module")
def installed():
    folder = next((path for path in wordnet.installed() if path.is_dir()), None)
    if folder is None:
        pytest.skip("WordNet is not installed")
    return folder


@pytest.fixture(scope="module")
def nouns(installed):
    return wordnet.WordNet(installed)


@pytest.mark.parametrize(
    ("answer", "prediction", "expected"),
    [
        ("cat", "dog", 0.0857),
        ("two", "three", 0.9),
        ("sofa", "couch", 1),
        ("chair table", "chair", 0.0842),
        ("garbage_bin", "bin", 0),
        ("garbage_bin", "garbage_bin", 1),
        ("mice", "mouse", 1),
        ("cat", "", 0),
    ],
)
def test_known_values(nouns, answer, prediction, expected):
    assert wups(answer.split(), prediction.split(), 0.9, nouns) == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore:The multilingual")
def test_similarity_is_nltks(installed, nouns, tmp_path, monkeypatch):
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    folder = Path(shutil.copytree(installed, tmp_path / "wordnet"))
    write(folder, {"lexnames": "".join(f"{i} file{i} 1\n" for i in range(45))})
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    monkeypatch.setattr(WordNetCorpusReader, "map_wn", lambda _: None)
    reference = WordNetCorpusReader(str(folder), None)
    words = "person women knives paris wine towel glasses 2 berries quickly"
    for a, b in itertools.product(words.split(), repeat=2):
        pairs = itertools.product(reference.synsets(a, "n"), reference.synsets(b, "n"))
        assert nouns.similarity(a, b) == max((x.wup_similarity(y) for x, y in pairs), default=0)


def test_the_published_predictions_get_the_published_scores(tmp_path, real_data, installed):
    folder = tmp_path / "data"
    write(folder, {path.name: path.read_bytes() for path in (real_data / "coco_qa_text").iterdir()})
    test = load_dataset(make_config(tmp_path, "coco_qa", dir=str(folder)), images=False).test
    said = read_predictions(folder / "predictions_2vis_blstm.txt", test, layout(defaults()))
    scores = metrics.score(test, said, "exact", nouns=wordnet.load(str(tmp_path), False))
    assert [scores[key] for key in ("accuracy", "wups_0.9", "wups_0.0")] == [55.09, 65.34, 88.64]
    by_type = {name: round(value, 1) for name, value in scores["by_type"].items()}
    assert by_type == {"object": 58.2, "number": 44.8, "color": 49.5, "location": 47.3}


@pytest.mark.parametrize("place", ["nltk_data", "publisher"])
def test_wordnet_is_found_zipped_or_fetched(tmp_path, installed, publisher, monkeypatch, place):
    names = ("data.noun", "index.noun", "noun.exc")
    archive = zipped({f"wordnet/{name}": (installed / name).read_bytes() for name in names})
    if place == "nltk_data":
        write(tmp_path, {"corpora/wordnet.zip": archive})
    else:
        publisher.files["wordnet.zip"] = archive
    monkeypatch.setenv("NLTK_DATA", str(tmp_path))
    places = [path for path in wordnet.installed() if path.is_relative_to(tmp_path)]
    monkeypatch.setattr(wordnet, "installed", lambda: places)
    monkeypatch.setattr(wordnet, "SOURCE", Source(f"{publisher.url}/wordnet.zip", 1, ("wordnet",)))
    scores = metrics.score(
        PETS, ["dog", "dog, cat"], "set", nouns=wordnet.load(str(tmp_path), True)
    )
    assert (scores["wups_0.9"], scores["wups_0.9_single_answer"]) == (54.29, 8.57)


def test_without_wordnet_the_other_scores_stay(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(wordnet, "installed", list)
    scores = metrics.score(
        PETS, ["cat", "cat"], "set", nouns=wordnet.if_available(str(tmp_path), False)
    )
    assert scores["accuracy"] == 50 and "wups_0.9" not in scores
    assert "wordnet-base" in caplog.text and str(tmp_path) in caplog.text
