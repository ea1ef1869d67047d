"""Wu-Palmer similarity between the nouns of WordNet 3.0.

It gives NLTK's values, which the published scores use. On COCO-QA's test set NLTK takes 22 seconds,
and this under one, since it reads only the nouns that it is asked about and keeps their ancestors.
"""

import functools
import logging
import os
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from coatt_jax.datasets.fetch.download import Source
from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.errors import UserError

SOURCE = Source(
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip",
    10_775_600,
    ("wordnet",),
    "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59",
)
_PLURALS = "s: ses:s ves:f xes:x zes:z ches:ch shes:sh men:man ies:y"


class _Synset(NamedTuple):
    name: tuple[str, int]  # Its first word, and which sense of that word it is.
    ancestors: dict[int, int]  # The fewest steps up to each one, itself included.
    min_depth: int
    max_depth: int


class WordNet:
    """The noun hierarchy in a folder of WordNet's files. A synset is known by its file offset."""

    def __init__(self, folder: Path | zipfile.Path) -> None:
        self._data = (folder / "data.noun").read_bytes()
        if b"WordNet 3.0" not in self._data[:2000]:
            raise UserError(f"{folder} does not hold WordNet 3.0. Delete or replace it.")
        self._index, self._irregular = (
            dict(line.split(" ", 1) for line in (folder / name).read_bytes().decode().splitlines())
            for name in ("index.noun", "noun.exc")
        )
        self._synset = functools.cache(self._read_synset)
        self.similarity = functools.cache(self._similarity)

    def _similarity(self, word: str, other: str) -> float:
        """The best Wu-Palmer similarity over both words' senses; 0 if either is no noun."""
        others = self._senses(other)
        return max((self._wu_palmer(a, b) for a in self._senses(word) for b in others), default=0.0)

    def _senses(self, word: str) -> list[int]:
        if word in self._irregular:
            singulars = self._irregular[word].split()
        else:
            rules = (rule.split(":") for rule in _PLURALS.split())
            singulars = [word.removesuffix(old) + new for old, new in rules if word.endswith(old)]
        return [offset for form in (word, *singulars) for offset in self._offsets(form)]

    def _offsets(self, lemma: str) -> list[int]:
        if not lemma or lemma not in self._index:  # The licence's lines are filed under "".
            return []
        fields = self._index[lemma].split()
        return [int(offset) for offset in fields[-int(fields[1]) :]]

    def _read_synset(self, offset: int) -> _Synset:
        fields = self._data[offset : self._data.index(b"|", offset)].decode().split()
        parents = [
            self._synset(int(fields[i + 1])) for i, f in enumerate(fields) if f in ("@", "@i")
        ]
        ancestors = {offset: 0}
        for parent in parents:
            for ancestor, steps in parent.ancestors.items():
                ancestors[ancestor] = min(steps + 1, ancestors.get(ancestor, steps + 1))
        lemma = fields[4].lower()
        return _Synset(
            (f"{lemma}.n", self._offsets(lemma).index(offset)),
            ancestors,
            min((parent.min_depth + 1 for parent in parents), default=0),
            max((parent.max_depth + 1 for parent in parents), default=0),
        )

    def _wu_palmer(self, offset: int, other: int) -> float:
        a, b = self._synset(offset), self._synset(other)
        common = [self._synset(shared) for shared in a.ancestors.keys() & b.ancestors.keys()]
        subsumer = min(common, key=lambda s: (-s.min_depth, s is not a, s.name))
        distance = sum(
            min(side.ancestors[above] + steps for above, steps in subsumer.ancestors.items())
            for side in (a, b)
        )
        depth = subsumer.max_depth + 1
        return 2 * depth / (2 * depth + distance)


def load(cache_dir: str, download: bool) -> WordNet:
    """An installed WordNet 3.0, or else the cache's copy, which is fetched on first use."""
    for folder in installed():
        try:
            return WordNet(zipfile.Path(folder, "wordnet/") if folder.is_file() else folder)
        except (OSError, UserError, zipfile.BadZipFile):
            continue
    cache = DataFolder("", "wordnet", cache_dir, download)
    cache.obtain([SOURCE])
    return WordNet(cache / "wordnet")


def if_available(cache_dir: str, download: bool) -> WordNet | None:
    """A run keeps its other scores when WordNet cannot be had."""
    try:
        return load(cache_dir, download)
    except (UserError, OSError) as error:
        logging.getLogger(__name__).warning(
            "WUPS is left out, as it needs WordNet 3.0. %s\nOn Debian and Ubuntu, `apt install "
            "wordnet-base` will do instead. Then `coatt score` adds WUPS to the other scores.",
            error,
        )
        return None


def installed() -> Iterator[Path]:
    """Where Debian's package and NLTK's downloader put WordNet."""
    yield Path("/usr/share/wordnet")
    prefixes = [Path(prefix) for prefix in (sys.prefix, "/usr", "/usr/local")]
    homes = [Path.home(), *(prefix / part for prefix in prefixes for part in ("", "share", "lib"))]
    named = filter(None, os.environ.get("NLTK_DATA", "").split(os.pathsep))
    for root in [*map(Path, named), *(home / "nltk_data" for home in homes)]:
        yield root / "corpora/wordnet"
        yield root / "corpora/wordnet.zip"
