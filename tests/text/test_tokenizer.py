import pytest
from hypothesis import given
from hypothesis import strategies as st

from coatt_jax.errors import UserError
from coatt_jax.text import answer_key, check_question, tokenize
from coatt_jax.text.tokenizer import tokenize_verbatim


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("What is this?", "what is this"),
        ("¿Qué  es\u00a0“e\u0301so”…?", "qué es éso"),
        ("the man’s t-shirt, or the man's\\", "the man s t shirt or the man s"),
        ("Is 2.5+x<=10%?", "is 2.5 + x < = 10 %"),
        ("is 5 - 3 above -1 or −2 or .5", "is 5 - 3 above - 1 or - 2 or .5"),
        ("by the garbage_bin at 10:30.", "by the garbage_bin at 10:30"),
        ("图中有几个ＣＴ？", "图 中 有 几 个 ct"),
        ("これはケーキ。", "こ れ は ケ ー キ"),
        ("นี่คือ", "นี่ คื อ"),
        ("यह क्या है?", "यह क्या है"),
        ("\u200fما هَذا؟", "ما هَذا"),
        ("이것은 무엇입니까?", "이것은 무엇입니까"),
        ("a 👍🏽or❤️ in\u00adside", "a 👍🏽 or ❤ inside"),
    ],
)
def test_words(question, words):
    assert tokenize(question) == words.split()


@given(st.text("abC01 ?.", max_size=12))
def test_closing_punctuation_changes_nothing(text):
    assert tokenize(text) == tokenize(f"{text}!")


def test_answers_differ_by_more_than_case_and_spaces():
    assert {answer_key(a) for a in ("Yes", "yes ", "YES", "\u200byes\u00a0")} == {"yes"}
    assert answer_key("cafe\u0301") == answer_key("CAFÉ")
    kept = ["007", "None", "NA", "t-shirt", "2", "2.0", "10²", "a, b"]
    assert [answer_key(a) for a in kept] == [a.lower() for a in kept]


@pytest.mark.parametrize(
    ("text", "cause"), [(" \n", "empty"), ("?!", "no words"), ("a" * 1001, "limit is 1,000")]
)
def test_unusable_questions_are_refused(text, cause):
    check_question("a" * 1000)
    with pytest.raises(UserError, match=cause):
        check_question(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Is it HER2- or ER+/PR-?", "is it her2 - or er + / pr -"),
        ("x != 3.", "x != 3"),
        ("a\x00 \udc80b", "a b"),
        ("Isn't it a non-small cell?? ", "isn't it a non-small cell"),
        ("Hi! 5-3, -5 or .5 (10:30)", "hi ! 5 - 3 , -5 or .5 ( 10:30 )"),
        ("猫是什么颜色？", "猫 是 什 么 颜 色"),
    ],
)
def test_verbatim_tokens_keep_signs_and_contractions(text, expected):
    assert tokenize_verbatim(text) == expected.split()


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126) | st.sampled_from("é猫😀иß")))
def test_verbatim_tokens_hold_every_character_but_the_final_punctuation(text):
    assert "".join(tokenize_verbatim(text)) == text.lower().replace(" ", "").rstrip("?.")
