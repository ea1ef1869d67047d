"""Unpacking zip and tar files, so that a folder appears whole or not at all."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from tqdm import tqdm

from coatt_jax.errors import UserError
from coatt_jax.storage import require_space

MORE_ROOM = "choose another disk with --config.data.dir=... or --config.cache_dir=..."


def unpack(archive: Path, names: Sequence[str], folder: Path, root: str = "") -> None:
    """Puts the files and folders called `names`, in the archive's `root`, into `folder`.

    Only plain files are written, never links, and never outside `folder`.
    """
    staging = folder / f".{archive.name}.unpacking"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, content in _files(archive, folder):
            member = PurePosixPath(name.removeprefix(root))
            if member.is_absolute() or ".." in member.parts:
                raise UserError(f"{archive} holds a path that leads out of its folder: {name}")
            if member.parts[0] in names:
                (staging / member).parent.mkdir(parents=True, exist_ok=True)
                with (staging / member).open("wb") as file:
                    shutil.copyfileobj(content, file)
        if absent := [name for name in names if not (staging / name).exists()]:
            raise UserError(f"{archive} lacks {', '.join(absent)}. Delete or replace it.")
        for name in names:
            (staging / name).replace(folder / name)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise UserError(f"{archive} is damaged ({error}). Delete or replace it.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _files(archive: Path, folder: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Each plain file's name and content, once `folder` is known to have room for them all."""
    purpose = f"Unpacking {archive.name}"
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
            require_space(folder, sum(entry.file_size for entry in entries), purpose, MORE_ROOM)
            for entry in tqdm(entries, purpose, unit="file", delay=1):
                yield entry.filename, zipped.open(entry)
    else:
        with tarfile.open(archive) as tar:
            members = [member for member in tar if member.isfile()]
            require_space(folder, sum(member.size for member in members), purpose, MORE_ROOM)
            for member in tqdm(members, purpose, unit="file", delay=1):
                if content := tar.extractfile(member):
                    yield member.name, content
