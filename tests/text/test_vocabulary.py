from hypothesis import given
from hypothesis import strategies as st

from coatt_jax.text import AnswerVocabulary, WordVocabulary


def test_words_get_ids_after_the_reserved_two():
    built = WordVocabulary.build([["is", "it"], ["what", "is"]])
    vocabulary = WordVocabulary(built.words)
    assert len(vocabulary) == 5
    assert vocabulary.encode(["is", "it", "what", "new", "<pad>"]) == [2, 3, 4, 1, 1]
    assert "is" in vocabulary
    assert "<pad>" not in vocabulary


@given(st.permutations(["Yes", "Yes ", "YES", "no", "No", "007", "7"]))
def test_answers_merge_and_rank_in_any_row_order(answers):
    assert AnswerVocabulary.build(answers).answers == ["Yes", "No", "007", "7"]
    vocabulary = AnswerVocabulary(AnswerVocabulary.build(answers, limit=3).answers)
    assert len(vocabulary) == 3
    assert [vocabulary.index(a) for a in (" yes", "NO", "007", "7")] == [0, 1, 2, None]
