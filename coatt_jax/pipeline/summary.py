"""What a user should know about a data set before trusting a score on it."""

import itertools
from collections.abc import Sequence

from coatt_jax.pipeline.corpus import Corpus, Split
from coatt_jax.text import answer_key, loose_key

WARNING = "Warning: "


def describe(corpus: Corpus, image_keys: Sequence[str]) -> list[str]:
    """Lines of text. A copied photo counts as the same."""
    dataset, splits = corpus.dataset, corpus.splits
    photos = {name: {p.picture for p in corpus.photos(name, image_keys)} for name in splits}
    lines = [
        f"{name}: {len(split):,} questions about {len(photos[name]):,} images"
        + (f"; {split.cut:,} cut to {split.tokens.shape[1]} words" if split.cut else "")
        for name, split in splits.items()
    ]
    lines.append(f"Vocabulary: {len(corpus.words) - 2:,} words, {len(corpus.answers):,} answers")
    if "train" in splits and (left_out := len(dataset.train) - len(splits["train"])):
        lines.append(f"{left_out:,} training questions are left out: no answer in the vocabulary")
    if "test" in splits:
        share = _reachable(corpus, splits["test"])
        lines.append(f"The vocabulary can reach {share:.1%} of the test answers")
    answered = [name for name in ("train", "val", "test") if name in splits]
    for one, other in itertools.combinations(answered, 2):
        if shared := len(photos[one] & photos[other]):
            lines.append(
                f"{WARNING}{one} and {other} share {shared:,} images, "
                f"{shared / len(photos[other]):.0%} of those in {other}. To that extent, "
                f"{other} scores do not show how the model does on new images."
            )
    return [*lines, *dataset.notes]


def _reachable(corpus: Corpus, split: Split) -> float:
    """The share of questions with an answer that the model can give. It never gives a list."""
    scoring = corpus.dataset.scoring
    key = loose_key if scoring in ("votes", "any") else answer_key
    offered = set(map(key, corpus.answers.answers))
    known = {a for a in {a for e in split.examples for a in e.answers} if key(a) in offered}
    lists = (e.answers for e in split.examples if scoring != "set" or len(e.answers) == 1)
    return sum(not known.isdisjoint(answers) for answers in lists) / len(split)
