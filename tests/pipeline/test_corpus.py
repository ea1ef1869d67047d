import numpy as np
import pytest

from coatt_jax.config import load_config
from coatt_jax.datasets import Dataset, Example
from coatt_jax.jobs.prepare import training_corpus
from coatt_jax.pipeline.summary import describe
from tests.corpora import random_corpus


def corpus_of(train, scoring="exact", test=(), **overrides):
    val = [Example(0, "v.png", "only in validation", ("elsewhere",))]
    return training_corpus(
        load_config("coco_qa", overrides), Dataset("d", scoring, train, val, list(test))
    )


def targets(corpus, row):
    split = corpus.splits["train"]
    pairs = zip(split.labels[row], split.weights[row], strict=True)
    return {corpus.answers.answers[label]: pytest.approx(w) for label, w in pairs if w}


def test_vocabularies_come_from_training_alone():
    corpus = corpus_of([Example(0, "a.png", "What is it?", ("cat",))])
    assert corpus.answers.answers == ["cat"]
    assert corpus.splits["val"].tokens.tolist() == [[corpus.words.UNKNOWN] * 3]


def test_a_set_trains_as_an_even_split():
    corpus = corpus_of([Example(0, "a.png", "what", ("book", "cup"))], "set")
    assert targets(corpus, 0) == {"book": 0.5, "cup": 0.5}


def test_vqa_trains_on_its_named_answer_or_on_all_votes():
    rows = [
        Example(0, "a.png", "what", ("red",) * 7 + ("pink",) * 3, target="red"),
        Example(1, "a.png", "what", ("pink",) * 10, target="pink"),
    ]
    assert targets(corpus_of(rows, "vqa"), 0) == {"red": 1}
    soft = corpus_of(rows, "vqa", **{"train.soft_targets": True})
    assert targets(soft, 0) == {"red": 0.7, "pink": 0.3}


def test_the_summary_counts_what_is_left_out_cut_unreachable_and_shared():
    train = [Example(i, "a.png", "one two three", (a,)) for i, a in enumerate(["x", "x", "y"])]
    test = [Example(0, "copy.png", "one", ("x",)), Example(1, "b.png", "one", ("y",))]
    corpus = corpus_of(train, test=test, **{"data.max_answers": 1, "data.max_words": 2})
    text = "\n".join(describe(corpus, [name.replace("copy", "a") for name in corpus.images]))
    assert "train: 2 questions about 1 images; 2 cut to 2 words" in text
    assert "1 training questions are left out" in text
    assert "reach 50.0%" in text
    assert "Warning: train and test share 1 images" in text
    assert len(corpus.splits["test"]) == 2


def test_shuffling_is_a_derangement_of_whole_images():
    split = random_corpus()[0].splits["test"]
    other = split.with_shuffled_images(0).images
    assert (other != split.images).all()
    assert (
        len(set(zip(split.images, other, strict=True))) == len(set(other)) == len(set(split.images))
    )
    np.testing.assert_array_equal(other, split.with_shuffled_images(0).images)


def test_of_accepted_answers_one_is_trained_on():
    rows = [Example(0, "a.png", "what", a) for a in (("gray", "grey"), ("silver", "grey"))]
    corpus = corpus_of(rows, "any", **{"train.soft_targets": True})
    assert targets(corpus, 0) == targets(corpus, 1) == {"grey": 1}
