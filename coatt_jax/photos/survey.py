"""Reads many photos once, to learn what each one is and which cannot be used."""

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image
from tqdm import tqdm

from coatt_jax.errors import Stopped, UserError
from coatt_jax.hashes import DIGITS, ContentHashes, RememberedArrays, compute_stream_digest
from coatt_jax.locks import in_turn
from coatt_jax.photos import likeness
from coatt_jax.photos.decoding import FORMATS, check_image, is_deep
from coatt_jax.photos.integrity import is_intact
from coatt_jax.storage import local_cache

T = TypeVar("T")
# Raise this when the scaling of deep samples changes: only their stored features then go unused.
DEPTH_VERSION = 2
DECODE_THREADS = min(32, os.cpu_count() or 1)


class Photo(NamedTuple):
    content: str  # The hash of the file.
    picture: str  # The hash of the first file that shows the same picture.
    thumbnail: Any = None  # Only a user's own photos are compared by their looks.

    @classmethod
    def of(cls, key: str) -> "Photo":
        return cls(key[:DIGITS], key[:DIGITS])


def photo_key(path: str, check: bool = False) -> str:
    """Names the pixels that `load_image` gives for a file.

    With `check`, raises `UserError` for a bad file, and decodes only one that is not `is_intact`.
    """
    needs_decoding = check
    with Path(path).open("rb") as file:
        key = compute_stream_digest(file)
        # Decoding reports what is wrong with a header.
        with contextlib.suppress(Exception), Image.open(file, formats=FORMATS) as image:
            key += f"+{DEPTH_VERSION}" if is_deep(image) else ""
            needs_decoding = check and not is_intact(image, file)
    if needs_decoding:
        check_image(path)
    return key


def open_key_cache(cache_dir: str, check: bool = False) -> ContentHashes:
    """The remembered `photo_key` of each absolute path. A file that fails `check` gets no entry."""
    directory = local_cache(cache_dir) / "hashes" / str(DEPTH_VERSION)
    return ContentHashes(directory, functools.partial(photo_key, check=check))


def make_absolute(path: str) -> str:
    """The form of `path` in the key cache."""
    return path if path.startswith("/") else str(Path.cwd() / path)


def photo_keys(
    paths: Iterable[str], cache_dir: str, stopping: Callable[[], bool] = bool, check: bool = False
) -> tuple[dict[str, str], dict[str, str]]:
    """The key of each path that can be read, and what is wrong with the others.

    `check` applies to the files whose keys are not remembered.
    """
    hashes = open_key_cache(cache_dir, check)
    absolute = {path: make_absolute(path) for path in paths}
    keys: dict[str, str] = {}
    for path in absolute:
        with contextlib.suppress(OSError):
            if key := hashes.remembered(absolute[path]):
                keys[path] = key

    def read(path: str) -> str:
        try:
            return hashes.of(absolute[path])
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from error

    try:
        new = [path for path in absolute if path not in keys]
        found, problems = for_each(read, new, "Reading photos", stopping)
        return keys | found, problems
    finally:
        hashes.save()


def survey(paths: Iterable[str], cache_dir: str) -> tuple[dict[str, Photo], dict[str, str]]:
    """Each photo that can be decoded, and what is wrong with the others. Earlier paths lead.

    Processes that share a cache take turns, so that the first reads the photos for them all.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # The cache may be read-only.
            held.enter_context(in_turn(local_cache(cache_dir) / "thumbnails"))
        keys, known, problems = _thumbnails(list(dict.fromkeys(paths)), cache_dir)
    usable = list(dict.fromkeys(keys.values()))
    thumbnails = np.array([known[key] for key in usable], np.uint8).ravel().view(likeness.THUMBNAIL)
    photos = {
        key: Photo(key[:DIGITS], usable[first][:DIGITS], thumbnail)
        for key, first, thumbnail in zip(
            usable, likeness.originals(thumbnails), thumbnails, strict=True
        )
    }
    return {path: photos[key] for path, key in keys.items()}, problems


def _thumbnails(
    paths: list[str], cache_dir: str
) -> tuple[dict[str, str], dict[str, np.ndarray], dict[str, str]]:
    """The keys of those that can be decoded, their thumbnails by key, and the others' faults."""
    keys, problems = photo_keys(paths, cache_dir)
    files = {keys[path]: path for path in paths if path in keys}
    memory = RememberedArrays(local_cache(cache_dir) / "thumbnails")
    known = memory.recall(files)
    new = [path for key, path in files.items() if key not in known]
    made, faults = for_each(likeness.thumbnail, new, "Comparing photos")
    fresh = {keys[path]: each.reshape(1).view(np.uint8) for path, each in made.items()}
    memory.remember(fresh)
    known |= fresh
    problems |= {
        path: faults[files[key]].replace(files[key], path)
        for path, key in keys.items()
        if key not in known
    }
    return {path: keys[path] for path in paths if keys.get(path) in known}, known, problems


def for_each(
    action: Callable[[str], T],
    paths: Collection[str],
    label: str,
    stopping: Callable[[], bool] = bool,
) -> tuple[dict[str, T], dict[str, str]]:
    """Runs `action` on every path, in threads. Returns its results and its complaints."""
    results, problems, pool = {}, {}, ThreadPoolExecutor(DECODE_THREADS)
    try:
        pending = {path: pool.submit(action, path) for path in paths}
        for path in tqdm(paths, label, unit="photo", delay=2):
            if stopping():
                raise Stopped("Stopped. The same command goes on from here.")
            try:
                results[path] = pending.pop(path).result()
            except UserError as error:
                problems[path] = str(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return results, problems
