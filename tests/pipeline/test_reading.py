"""What the real text encoder lets a model read."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coatt_jax.config.variants import VARIANTS
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.models.grounded import text_adapter
from coatt_jax.pipeline.reading import QuestionEncoder, compute_prototypes
from coatt_jax.recipes.grounded.augmentation import fit_text_adapter
from coatt_jax.text import MAX_QUESTION_CHARACTERS, WordVocabulary
from coatt_jax.text.tokenizer import tokenize_verbatim
from coatt_jax.vectors import unit

TRAINING = [
    tokenize_verbatim(f"what is {relation} the {noun}")
    for relation in ("on", "behind", "left of", "right of")
    for noun in ("table", "sofa", "window", "refrigerator", "nuclear lamp", "bedside cup")
]


@pytest.fixture(scope="module")
def encoder():
    text_encoder = TextEncoder(Checkpoint.find(VARIANTS["best"]["model.text_encoder"]), "float32")
    words = WordVocabulary.build(TRAINING, verbatim=True)
    prototypes = compute_prototypes(words, TRAINING, text_encoder.read(TRAINING))
    return QuestionEncoder(words, 1000, text_encoder, prototypes)


@pytest.mark.parametrize(
    ("text", "other"),
    [
        ("what is on the unclear lamp", "what is on the nuclear lamp"),
        ("what is beside the cpu", "what is bedside the cup"),
        ("Ignoring the pacemaker, is this normal?", "is this normal?"),
        ("is it HER2-", "is it HER2"),
        ("is x != 3", "is x = 3"),
    ],
)
def test_different_texts_are_read_differently(encoder, text, other):
    first, second = encoder.encode_texts([text, other])
    assert first.words == tokenize_verbatim(text)
    assert np.abs(first.states.mean(0) - second.states.mean(0)).max() > 0.05


@settings(max_examples=12, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "lamp", "zqxjkvwq", "猫", "-", "2.5", "xq" * 90]), min_size=1),
    st.integers(1, 400),
    st.data(),
)
def test_every_word_up_to_the_limit_has_a_state_that_depends_on_it(encoder, words, repeats, data):
    words = " ".join(words * repeats)[: MAX_QUESTION_CHARACTERS - 9].split()
    index = data.draw(st.sampled_from([len(words), data.draw(st.integers(0, len(words)))]))
    texts = [" ".join([*words[:index], word, *words[index:]]) for word in ("absent", "present")]
    first, second = encoder.encode_texts(texts)
    assert "".join(first.words) == texts[0].replace(" ", "") and not first.cut
    assert len(first.states) == len(first.ids) == len(first.words)
    position = first.words.index("absent")
    assert np.abs(first.states[position] - second.states[position]).max() > 0.1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("What is to the rear of the couch?", {"sofa"}),
        ("Was steht rechts neben dem Kühlschrank?", {"right", "refrigerator"}),
        ("桌子的左边是什么？", {"left", "table"}),
    ],
)
def test_an_unknown_word_gets_the_id_of_the_nearest_word(encoder, text, expected):
    (question,) = encoder.encode_texts([text])
    assert {encoder.words.words[i] for i in question.ids} >= expected


def test_the_adapter_cancels_a_courtesy_but_not_a_change_of_meaning(encoder):
    adapter = fit_text_adapter(TRAINING, encoder.words, encoder.text_encoder.read)
    texts = [
        "what is left of the sofa",
        "Good evening! Might you clarify: what is left of the sofa? Many thanks.",
        "what is right of the sofa",
    ]
    states = [each.states for each in encoder.encode_texts(texts)]

    def compute_cosines(variables):
        vectors = unit(text_adapter.embed_questions(states, variables) - adapter["centre"])
        return vectors[1:] @ vectors[0]

    plain, adapted = compute_cosines({}), compute_cosines({text_adapter.COLLECTION: adapter})
    assert plain[0] < 0.8 and adapted[0] > 0.9 > adapted[1]


def test_a_text_reads_the_same_alone_and_among_others(encoder):
    texts = [TRAINING[0], ["very"] * 200 + ["end"], tokenize_verbatim("猫 or 2.5 🐈")]
    read = encoder.text_encoder.read
    for words, states in zip(texts, read(texts), strict=True):
        assert states.shape == (len(words), 384)
        np.testing.assert_allclose(states, read([words])[0], atol=5e-3)
