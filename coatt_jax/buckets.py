"""Requests to a bucket: what may pass is tried again, and what will not gets a short error."""

import io
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from coatt_jax.errors import Unavailable, UserError

T = TypeVar("T")
# Seconds between attempts. In each, gcsfs itself tries six times over about half a minute.
PAUSES = (1.0, 4.0)
_log = logging.getLogger(__name__)


def request(location: str, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """`action` must be safe to repeat. An object that is not there stays a `FileNotFoundError`."""
    pauses = list(PAUSES)
    while True:
        try:
            return action(*arguments, **options)
        except FileNotFoundError:
            raise
        except Exception as error:
            if not _is_of_the_bucket(error):
                raise
            cause = " ".join(str(error).split())[:300] or type(error).__name__
            if not _may_pass(error):
                raise UserError(
                    f"{location} cannot be used: {cause}\nCheck its name, and that your account "
                    "may read and write it. `gcloud auth application-default login` signs in."
                ) from error
            if not pauses:
                raise Unavailable(
                    f"{location} is unavailable for now: {cause}\nThe same command goes on from "
                    "here. If this lasts, check the network and your credentials."
                ) from error
            _log.warning("A request to %s failed, and is tried again: %s", location, cause)
        time.sleep(pauses.pop(0))


def _is_of_the_bucket(error: Exception) -> bool:
    """As opposed to a stop, or a fault in a program."""
    library = type(error).__module__.partition(".")[0]
    return library in ("gcsfs", "google", "aiohttp") or isinstance(error, OSError | ValueError)


def _may_pass(error: Exception) -> bool:
    from gcsfs import retry  # It takes a second to import.
    from google.api_core.retry import if_transient_error

    network = isinstance(error, TimeoutError | ConnectionError)
    return network or retry.is_retriable(error) or if_transient_error(error)


class Stream(io.RawIOBase):
    """An open object, whose reads are requests too."""

    def __init__(self, location: str, file: Any) -> None:
        self._location, self._file = location, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return request(self._location, self._file.readinto, buffer)

    def close(self) -> None:
        self._file.close()
        super().close()
