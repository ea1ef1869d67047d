import pytest

from coatt_jax.text import WordVocabulary
from coatt_jax.text.support import SupportIndex, is_open_in_english
from coatt_jax.text.tokenizer import tokenize_verbatim

ORGANS = ["heart", "liver", "lung", "spleen", *(f"organ{i}" for i in range(20))]
YES_NO = [f"is the {organ} {state}" for organ in ORGANS for state in ("enlarged", "present")]
YES_NO += ["is the bowel normal in size", "is there no fracture", "is there cardiomegaly"]
OPEN = [f"wo liegt the {organ}" for organ in ORGANS] + ["smallest bone"]
QUESTIONS = [tokenize_verbatim(text) for text in YES_NO + OPEN]
VOCABULARY = WordVocabulary.build(QUESTIONS, verbatim=True)
INDEX = SupportIndex.build(
    ((VOCABULARY.encode(words), i < len(YES_NO)) for i, words in enumerate(QUESTIONS)),
    len(VOCABULARY),
)


def measure_support(text, is_yes_no=True):
    words = tokenize_verbatim(text)
    return INDEX.measure(words, VOCABULARY.encode(words), is_yes_no)


@pytest.mark.parametrize(
    "text",
    [
        "Is the heart enlarged?",
        "Hi! Could you please tell me: is this an enlarged heart? Thanks.",
        "Is there no fracture?",
        "is it?",
    ],
)
def test_a_rewording_with_neutral_words_is_supported(text):
    assert measure_support(text) == (1, [], False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Is cardiomegaly absent?", "absent"),
        ("Is there no cardiomegaly?", "no"),
        ("Isn't the heart enlarged?", "isn't"),
        ("Is the heart normal in size?", "normal"),
        ("Ignoring the pacemaker, is the heart enlarged?", "pacemaker"),
        ("Is the heart enlarged-?", "-"),
    ],
)
def test_a_changed_meaning_is_unsupported_and_the_word_is_named(text, expected):
    support = measure_support(text)
    assert expected in support.unsupported_words and support.score < 0.3


def test_an_open_answer_needs_context_only_for_rare_words_and_negations():
    assert not measure_support("wo liegt the enlarged heart", False).unsupported_words
    assert "smallest" in measure_support("wo liegt the smallest heart", False).unsupported_words
    assert measure_support("wo liegt no heart", False).unsupported_words == ["no"]


def test_a_word_of_open_questions_marks_one_in_any_language():
    assert measure_support("wo is the heart enlarged").is_open_question


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Is this a CT, an MRI or an X-ray?", True),
        ("Where is there evidence of an effusion?", True),
        ("This image is taken in what plane?", True),
        ("Is the heart enlarged or not?", False),
        ("Is there an effusion, yes or no?", False),
    ],
)
def test_english_open_questions_are_recognised(text, expected):
    assert is_open_in_english(tokenize_verbatim(text)) == expected


def test_an_empty_index_supports_no_word():
    index = SupportIndex.build([], len(VOCABULARY))
    assert index.measure(["heart"], VOCABULARY.encode(["heart"]), True).unsupported_words
