"""Text in any script, split into words and compared."""

import unicodedata
from collections.abc import Sequence

import regex

from coatt_jax.errors import UserError

MAX_QUESTION_CHARACTERS = 1000

# The letters of scripts that put no spaces between words.
_UNSPACED = r"""[[\p{L}\p{Nl}]&&[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Bopomofo}\p{Yi}\p{lb=SA}]]"""
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"""
      {_LETTER} (?: {_LETTER}+ | \p{{M}}+ | (?<=\d) [.,:٫] (?=\d) )*  # word, 2.5, 10:30
    | (?= {_UNSPACED} | [\p{{S}}--[`^´]] ) \X                         # 猫, +, an emoji
    | [%‰\#&@*/^]                                # symbols that Unicode files under punctuation
    | (?<! {_LETTER} ) (?: - (?=\d) | \. \d+ )                        # -5, .5
    | (?<= \d \s? ) - (?= \s? \d )                                    # 5 - 3
    """,
    regex.VERBOSE | regex.VERSION1,
)
# Matches every visible character except the question marks and full stops that end the text.
_VERBATIM_TOKEN = regex.compile(
    rf"""
    (?! [?.。؟\s\u200b]* $ ) (?:
        (?: (?<! {_LETTER} ) -? \.? (?=\d) )?                           # the sign of -5 or .5
        {_LETTER} (?: {_LETTER}+ | \p{{M}}+ | (?<=\d) [.,:٫] (?=\d)     # word, 2.5, 10:30
                    | ['’] (?={_LETTER}) | (?! (?<=\d) -\d ) - (?={_LETTER}) )*  # isn't, x-ray
      | [<>!=]=
      | [^\s\u200b\p{{Cc}}\p{{Cs}}] \p{{M}}*
    )
    """,
    regex.VERBOSE | regex.VERSION1,
)
_NEEDLESS_SPACE = regex.compile(rf"(?<={_UNSPACED}\p{{M}}*) (?={_UNSPACED})", regex.VERSION1)
# Soft hyphens, direction marks, variation selectors and the like. A zero-width space parts words.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.VERSION1)
_CLOSING = " .,;:!?…。、।؟"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_WHOLE_NUMBER = regex.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def _plain(text: str) -> str:
    """Lower case, with one spelling for characters that look alike and none that are invisible."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).lower().replace("−", "-")


def tokenize(question: str) -> list[str]:
    """The words, numbers and symbols of a question, without its sentence punctuation."""
    text = _plain(question)
    # Most questions are English letters and spaces, which need no pattern.
    bare = text.rstrip("?. ")
    if bare.isascii() and bare.replace(" ", "").isalnum():
        return bare.split()
    return _TOKEN.findall(text)


def tokenize_verbatim(question: str) -> list[str]:
    """Lower-case words, signs and punctuation. Only a final question mark or full stop is omitted.

    A contraction or a hyphenated compound is one token: `isn't`, `non-small`.
    """
    return _VERBATIM_TOKEN.findall(_plain(question))


def joined(words: Sequence[str]) -> str:
    """Words as text again, without spaces in the scripts that have none."""
    text = " ".join(words)
    return text if text.isascii() else _NEEDLESS_SPACE.sub("", text)


def answer_key(answer: str) -> str:
    """What two spellings of one answer share: they differ only in case, spaces and encoding."""
    # NFC, since NFKC would make 10² the same answer as 102.
    visible = answer if answer.isascii() else _INVISIBLE.sub("", answer).replace("\u200b", "")
    return unicodedata.normalize("NFC", " ".join(visible.casefold().split()))


def loose_key(answer: str) -> str:
    """As `answer_key`, and `Yes.` is `yes` and `2.0` is `2`. A code such as `007.0` stays."""
    key = answer_key(answer if answer.isascii() else answer.translate(_FULL_WIDTH))
    bare = key.rstrip(_CLOSING)
    whole = _WHOLE_NUMBER.fullmatch(bare) if bare.endswith("0") else None
    return whole[1] if whole else bare or key


def check_question(text: str) -> None:
    """Refuses a question that is too long or has nothing to read."""
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise UserError(
            f"The question has {len(text):,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}."
        )
    if not text.strip():
        raise UserError("The question is empty.")
    if not tokenize(text):
        raise UserError(f"The question {text.strip()[:40]!r} has no words.")
