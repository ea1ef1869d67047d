"""Whole models against their equations, in both layouts and both precisions."""

import jax
import numpy as np
import pytest

from coatt_jax.config.defaults import CHOICES
from tests.models.harness import EMPTY, MAIN, QUESTIONS, Subject, close, fast, main, plain

VARIANTS = [
    {"rounds": 2},
    *({"uniform": ablation} for ablation in CHOICES["model.uniform"] if ablation != "none"),
    {"attention": "parallel", "uniform": "image"},
    {"attention": "parallel", "uniform": "phrase_level"},
    {"name": "abc_cnn"},
    {"name": "abc_cnn", "kernel_size": 3, "pooled_grid": 7},  # Finer than the features.
    {"name": "question_only"},
]


@pytest.mark.parametrize("layout", [plain, fast])
@pytest.mark.parametrize("name", MAIN)
def test_model(name, layout):
    main(name).check_layout(layout)


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda s: "-".join(map(str, s.values())))
def test_variant(settings):
    Subject(**settings).check_layout(fast)


def test_the_fast_layout_shares_images_and_rows():
    features, tokens, _, packing = fast(QUESTIONS)
    assert len(features) < len(tokens) and len(packing.word_of_slot) < len(tokens)


@pytest.mark.parametrize("name", MAIN)
def test_a_batch_of_one_without_padding_gives_the_same_logits(name):
    main(name).check_alone()


@pytest.mark.parametrize("layout", [plain, fast])
@pytest.mark.parametrize("name", MAIN)
def test_neighbours_and_order_change_no_logit(name, layout):
    """Every other question gets new words and a new image; then the batch is reversed."""
    subject = main(name)
    batch = [EMPTY, *QUESTIONS, EMPTY]
    before = subject(*layout(batch)).logits
    for row in range(1, len(batch) - 1):
        others = [((image + 1) % 3, [word % 19 + 1 for word in words]) for image, words in batch]
        others[row] = batch[row]
        close(subject(*layout(others[::-1])).logits[::-1][row], before[row], 5e-6)


@pytest.mark.parametrize("name", MAIN)
def test_bfloat16_is_close_and_keeps_float32_weights_logits_and_maps(name):
    subject = Subject(precision="bfloat16", **MAIN[name])
    inputs = fast(QUESTIONS)
    output = subject(*inputs)
    weights = jax.eval_shape(subject.model.init, jax.random.key(0), *inputs)
    assert {x.dtype for x in jax.tree.leaves((weights, output))} == {np.dtype("float32")}
    subject.check(output, QUESTIONS, tolerance=0.05)
    with pytest.raises(AssertionError):  # It really did compute in bfloat16.
        subject.check(output, QUESTIONS, tolerance=1e-4)


@pytest.mark.parametrize("name", MAIN)
def test_one_question_in_bfloat16_is_close(name):
    """A lone vector has its own product."""
    subject = Subject(precision="bfloat16", **MAIN[name])
    subject.check(subject(*plain(QUESTIONS[:1])), QUESTIONS[:1], tolerance=0.05)


def test_the_sums_of_an_accelerator_give_the_same_model(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    Subject().check_layout(fast)
