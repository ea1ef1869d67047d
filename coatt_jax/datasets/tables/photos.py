"""From what a table calls a photo to the photo's file."""

import functools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

_EXTENSION = re.compile(
    r"\.(jpe?g|jfif|png|webp|avif|hei[cf]|bmp|gif|tiff?|p[bgpn]m|jp2|dcm|dicom)$"
)
_ELSEWHERE = re.compile(r"[/~]|\.\./|[a-z][a-z\d+]*:", re.IGNORECASE)
_NOT_PHOTOS = re.compile(r"(.*[\W_])?(mask|label|seg|segmentation|annotation|gt|thumb|thumbnail)s?")
_UPLOADED = re.compile(r"/data/upload/\d+/[\da-f]{8}-(.+)|/data/local-files/\?d=(.+)")

Folders = tuple[str, ...]


def photos_in(folder: Path) -> list[str]:
    """Every file at any depth that is named like a photo and not hidden, in order of name."""
    paths = (Path(path) for path in files_below(folder))
    return sorted(str(p) for p in paths if _EXTENSION.search(p.name.lower()) and p.name[0] != ".")


Fit = tuple[int, bool]


class _Name(NamedTuple):
    """A path without its letter case or its kind of separator."""

    folders: tuple[str, ...]
    stem: str
    extension: str

    @classmethod
    def of(cls, path: str) -> "_Name":
        plain = unicodedata.normalize("NFC", path.casefold()).replace("\\", "/")
        *folders, file = plain.split("/")
        stem = _EXTENSION.sub("", file)
        return cls(tuple(f for f in folders if f not in ("", ".")), stem, file[len(stem) :])

    @property
    def key(self) -> str:
        """Spreadsheets turn 007 into 7, and pandas turns 7 into 7.0."""
        number = re.fullmatch(r"0*([0-9]+)(?:\.0)?", self.stem)
        return number[1] if number else self.stem


def identities(names: Iterable[str]) -> dict[str, str]:
    """One identity for all the ways in which a table names a photo, without seeing any file.

    Folders count only where they tell two photos apart, as in case1/scan.png and case2/scan.png.
    """
    parsed = {name: _Name.of(name) for name in set(names)}
    folders = defaultdict(set)
    for name in parsed.values():
        if name.folders:
            folders[name.key].add(name.folders)
    return {
        written: "/".join((*name.folders, name.key)) if len(folders[name.key]) > 1 else name.key
        for written, name in parsed.items()
    }


def _common_tail(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


class PhotoFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().absolute()
        self.name = str(self.folder)
        self._own = _Name.of(f"{self.folder}/").folders
        self._is_namesake = functools.cache(self._holds_namesakes)
        self._best_fit = functools.cache(self._best_folder_fit)

    def as_written(self, name: str) -> str:
        return str(self.folder / name.replace("\\", "/"))

    def find(self, names: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The path of each name that has one, and what is wrong with the others."""
        paths, problems = {}, {}
        parents: dict[str, set[str]] = defaultdict(set)
        for name in dict.fromkeys(names):
            matches = self._matches(name)
            if not matches and (uploaded := _UPLOADED.fullmatch(name)):  # Label Studio's name.
                matches = self._matches(f"/{unquote(uploaded[1] or uploaded[2])}")
            if len(matches) == 1:
                paths[name] = matches[0]
                parents[matches[0]].update(_Name.of(name).folders[-1:])
            elif matches:
                some = " or ".join(os.path.relpath(path, self.folder) for path in matches[:3])
                problems[name] = f"the photo {name!r} may be {some}; write its full name"
            else:
                problems[name] = f"no photo {name[:200]!r} in {self.name}"
        # a/scan.png and b/scan.png are two photos, so at most one of them has been found.
        for name, path in list(paths.items()):
            if len(parents[path]) > 1 and not _UPLOADED.fullmatch(name):
                written, found = (_Name.of(each).folders[-1:] for each in (name, path))
                if written not in ((), found) and path != self.as_written(name):
                    problems[name] = (
                        f"no photo {name[:200]!r}; {paths.pop(name)} fits other rows too"
                    )
        return paths, problems

    def _matches(self, name: str) -> list[str]:
        """The files that fit best: by their digits, then their folders, then their letter case."""
        path = self.as_written(name)
        if self._is_file(path):
            return [path]
        wanted, ranked = _Name.of(name), defaultdict(list)
        asked = wanted.folders, bool(_ELSEWHERE.match(name.replace("\\", "/")))
        number = wanted.stem.removesuffix(".0")
        beside = self._files.get((wanted.key, *wanted.folders[-1:]), [])
        for file, found in beside or self._files.get((wanted.key,), []):
            if (fit := self._fit(found.folders, *asked)) and wanted.extension in (
                "",
                found.extension,
            ):
                rank = found.stem in (wanted.stem, number), fit, file.startswith(path)
                ranked[rank].append((file, found.folders))
        if not ranked:
            return []
        (_, fit, _), best = max(ranked.items())
        # The photo is lost if its own folder is here without it, or if only a namesake is left.
        if len(best) == 1 and (
            fit < self._best_fit(*asked) or self._is_namesake(best[0][1], *asked)
        ):
            return []
        return sorted(file for file, _ in best)

    def _fit(self, folders: Folders, written: Folders, elsewhere: bool) -> Fit | None:
        """How many folders agree at the end, and whether that is all those below the top."""
        tail = _common_tail(self._own + folders, written)
        # The table may leave out folders, or give the path that they had somewhere else.
        fits = elsewhere or tail == len(written) or tail >= max(len(folders), 1)
        return (tail, tail >= len(folders)) if fits else None

    def _best_folder_fit(self, written: Folders, elsewhere: bool) -> Fit:
        named = self._folders_named.get(written[-1:], ())
        return max(
            filter(None, (self._fit(f, written, elsewhere) for f in named)), default=(0, False)
        )

    def _holds_namesakes(self, folders: Folders, written: Folders, elsewhere: bool) -> bool:
        """Whether the table leaves out a folder of masks, or one that repeats another's names."""
        fit = self._fit(folders, written, elsewhere)
        assert fit
        if fit[1]:
            return False
        masks = any(map(_NOT_PHOTOS.fullmatch, folders[: len(folders) - fit[0]]))
        mine = self._keys[folders]
        shared = Counter(found.folders for key in mine for _, found in self._files[key,])
        rivals = [
            other
            for other in (self._keys if masks else shared)
            if other != folders and (self._fit(other, written, elsewhere) or (-1,)) >= (fit[0],)
        ]
        if masks:
            return any(not any(map(_NOT_PHOTOS.fullmatch, other)) for other in rivals)
        return any(2 * shared[other] >= len(mine) for other in rivals)

    @cached_property
    def _keys(self) -> dict[Folders, set[str]]:
        keys = defaultdict(set)
        for found in self._files.values():
            for _, name in found:
                keys[name.folders].add(name.key)
        return keys

    @cached_property
    def _folders_named(self) -> dict[Folders, list[Folders]]:
        named = defaultdict(list)
        for folders in self._keys:
            named[(self._own + folders)[-1:]].append(folders)
        return named

    @cached_property
    def _files(self) -> dict[tuple[str, ...], list[tuple[str, _Name]]]:
        """Every photo at any depth, by its key, and by its key and its folder's name."""
        files: dict[tuple[str, ...], list[tuple[str, _Name]]] = defaultdict(list)
        for path in self._walk():
            found = _Name.of(path.removeprefix(str(self.folder)))
            if found.extension:
                for key in {(found.key,), (found.key, *(self._own + found.folders)[-1:])}:
                    files[key].append((path, found))
        return files

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises if the name is too long)

    def _walk(self) -> Iterator[str]:
        return files_below(self.folder)


def files_below(top: Path) -> Iterator[str]:
    """Links are followed, once each. Hidden folders are left out."""
    visited = set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (f"{folder}/{name}" for name in names)
