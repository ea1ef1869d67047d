import random

from coatt_jax.text import noise
from coatt_jax.text.support import NEGATIONS
from coatt_jax.text.tokenizer import tokenize_verbatim

SEEDS = [random.Random(seed) for seed in range(300)]
QUESTION = tokenize_verbatim("what is not left of the small cell zx90 cup")


def test_no_courtesy_has_a_negation_or_is_empty():
    for prefix, suffix in map(noise.sample_courtesy, SEEDS):
        assert prefix or suffix
        assert not any(word in NEGATIONS or word.endswith("n't") for word in prefix + suffix)


def test_a_typo_never_gives_another_known_word_or_changes_a_code():
    vocabulary = {*QUESTION, "cpu"}
    results = [noise.add_typo(QUESTION, vocabulary, rng) for rng in SEEDS]
    assert len(set(map(tuple, results))) > 10
    for words in results:
        assert "zx90" in words and "cpu" not in words
        assert list(map(sorted, words)) == list(map(sorted, QUESTION))


def test_shortening_keeps_the_content_words_in_order():
    results = {" ".join(noise.shorten_question(QUESTION, rng)) for rng in SEEDS}
    assert results == {
        f"{opening} not left of {article}small cell zx90 cup"
        for opening in ("what is", "what's")
        for article in ("the ", "")
    }
