"""Questions and answers as words and ids."""

from coatt_jax.text.tokenizer import (
    MAX_QUESTION_CHARACTERS,
    answer_key,
    check_question,
    loose_key,
    tokenize,
)
from coatt_jax.text.vocabulary import AnswerVocabulary, WordVocabulary

__all__ = [
    "MAX_QUESTION_CHARACTERS",
    "AnswerVocabulary",
    "WordVocabulary",
    "answer_key",
    "check_question",
    "loose_key",
    "tokenize",
]
