"""One download: resumed where it stopped, verified, and under its name only when whole."""

import logging
from pathlib import Path
from typing import NamedTuple

import requests
from tqdm import tqdm

from coatt_jax.errors import UserError
from coatt_jax.hashes import file_digest

_log = logging.getLogger(__name__)

_CHUNK = 1 << 16
_TIMEOUT = (10, 60)  # Seconds to connect, and of silence after that.


class Source(NamedTuple):
    """A file that a publisher offers."""

    url: str
    size: int  # In bytes, for messages and the check of free space. An estimate will do.
    contents: tuple[str, ...] = ()  # For an archive, the files and folders wanted from its top.
    sha256: str = ""
    root: str = ""  # A folder, with its slash, that holds all of `contents` inside the archive.

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def provides(self) -> tuple[str, ...]:
        return self.contents or (self.name,)


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def download(source: Source, path: Path) -> None:
    """Fetches `source` to `path`. Raises `requests.RequestException` if the network fails."""
    partial = partial_path(path)
    partial.touch()
    while True:
        before = partial.stat().st_size
        try:
            _append(source, partial)
            break
        except requests.RequestException:
            if partial.stat().st_size <= before:
                raise
            _log.info("The download of %s broke off. Resuming it.", source.name)
    if source.sha256 and (found := file_digest(partial, 64)) != source.sha256:
        partial.unlink()
        raise UserError(
            f"{source.url} arrived with the SHA-256 checksum {found}, not {source.sha256}, "
            "and was deleted. Run the command again to download it afresh."
        )
    partial.replace(path)


def _append(source: Source, partial: Path) -> None:
    """Adds what `partial` lacks, or rewrites it if the server cannot send a range."""
    have = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(source.url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:
            if response.headers.get("Content-Range") != f"bytes */{have}":
                partial.write_bytes(b"")
                _append(source, partial)
            return
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise requests.HTTPError("the server sent a web page instead", response=response)
        start = have if response.status_code == requests.codes.partial_content else 0
        length = response.headers.get("Content-Length")
        total = start + int(length) if length else source.size
        with (
            partial.open("ab" if start else "wb") as file,
            tqdm(desc=source.name, initial=start, total=total, unit="B", unit_scale=True) as bar,
        ):
            for chunk in response.iter_content(_CHUNK):
                bar.update(file.write(chunk))
