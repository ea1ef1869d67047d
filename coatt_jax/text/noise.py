"""Question augmentation that preserves meaning: English courtesies, typos and contractions.

No content word is replaced or moved, and no courtesy contains a negation.
"""

import random
from collections.abc import Container, Sequence

from coatt_jax.text.tokenizer import tokenize_verbatim

# A courtesy takes one alternative from each of its slots, so there are thousands of them.
PREFIX_SLOTS = (
    "||||||||||||hi|hello|hey|hey there|good morning|good afternoon|good evening|excuse me|sorry|"
    "okay|so|um|dear model|next one|alright|hello again|hi team|greetings|apologies|now|hmm",
    "||||||||||||||please|quick question|one more thing|just curious|sorry to bother you|"
    "take a look|looking at this picture|for my report|by the way|question|"
    "i hope you are well|i am new to this|my teacher gave me this|this may be a silly question|"
    "a customer just wrote in|i really need your help|when you have a moment|out of interest|"
    "we had an argument about this|based on the photo|urgent|thanks for your help so far|"
    "you are an expert|look carefully|i have a doubt|lend me your eyes|spare me a minute|"
    "my boss needs this by noon|we are stuck on our homework|do me a favour|"
    "it is a pleasure to meet you|greetings from the lab|the team is waiting for a reply|"
    "my sister and i made a bet|i have been staring at this all day|bear with me|"
    "a student raised this in class|if it is within your power|one last request for today",
    "||||||can you tell me|could you please say|do you know|would you kindly let me know|"
    "i'd like to know|i wonder|i was wondering|tell me|help me find out|any idea|"
    "i need to know|answer this|may i ask|let me ask you|is it possible to tell|"
    "could you explain|please check|my friend wants to know|can you figure out|"
    "i would appreciate it if you could confirm|would you mind telling us|here is my question|"
    "we are trying to work out|do you happen to know|i am curious|kindly indicate|someone asked me",
)
SUFFIXES = (
    "please|thanks|thank you very much|thanks in advance|cheers|i appreciate it|answer briefly|"
    "let me know|just asking|if possible|have a nice day|best regards|one word is enough|"
    "that would help a lot|you are the best|sorry for the trouble|i look forward to your reply|"
    "in your opinion|do you think|if you can tell|do you know|many thanks for your time|"
    "yours sincerely|see you later|you saved my day|take care|bye|with gratitude|keep it short"
)
MIN_TYPO_LENGTH = 3
_CONTRACTIBLE = ("what", "where", "who", "that", "there", "it")


def sample_courtesy(rng: random.Random) -> tuple[list[str], list[str]]:
    """The tokens before and after a question. Either list may be empty."""
    phrases = filter(None, (rng.choice(slot.split("|")) for slot in PREFIX_SLOTS))
    prefix = "".join(f"{phrase}{rng.choice(',,.!:;  ')} " for phrase in phrases)
    prefix = prefix.rstrip(",.!:; ") if rng.random() < 0.5 else prefix
    suffix = f"{rng.choice('??, ')} {rng.choice(SUFFIXES.split('|'))}{rng.choice('!  ')}"
    has_suffix = rng.random() < 0.4 or not prefix
    return tokenize_verbatim(prefix), tokenize_verbatim(suffix) if has_suffix else []


def add_typo(words: Sequence[str], vocabulary: Container[str], rng: random.Random) -> list[str]:
    """Transposes two adjacent letters of one word, unless that gives a word in `vocabulary`."""
    positions = [
        (index, offset)
        for index, word in enumerate(words)
        if word.isalpha() and len(word) >= MIN_TYPO_LENGTH
        for offset in range(len(word) - 1)
    ]
    result = list(words)
    if positions:
        index, i = rng.choice(positions)
        word = words[index]
        typo = word[:i] + word[i + 1] + word[i] + word[i + 2 :]
        result[index] = word if typo in vocabulary else typo
    return result


def shorten_question(words: Sequence[str], rng: random.Random) -> list[str]:
    """Contracts `what is` to `what's`, and drops `the`, each with probability 0.3."""
    result: list[str] = []
    for word in words:
        is_selected = rng.random() < 0.3
        if is_selected and word == "is" and result and result[-1] in _CONTRACTIBLE:
            result[-1] += "'s"
        elif not (is_selected and word == "the"):
            result.append(word)
    return result or list(words)
