"""Lets one process at a time use a folder. A killed holder's lock lapses by itself."""

import contextlib
import errno
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from coatt_jax.errors import Unavailable, UserError
from coatt_jax.storage import Folder

BEAT_SECONDS = 2.0
BEATS_TO_LAPSE = 8
RETRY_SECONDS = 0.2
# What Lustre, NFS and others answer when mounted without locks. 524 is the kernel's own ENOTSUPP.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)
_FAILED_REQUEST = (OSError, UserError, Unavailable)
_log = logging.getLogger(__name__)

Check = Callable[[], None]


class Taken(UserError):
    """Another process holds the lock."""


@contextlib.contextmanager
def hold(folder: Folder, name: str, refusal: str) -> Iterator[Check]:
    """Yields a check to make before writing. Either raises `Taken(refusal)` for another's lock."""
    with contextlib.ExitStack() as held:
        if folder.local and _flock(folder.local / name, held, refusal):
            yield lambda: None
        else:
            yield held.enter_context(_lease(folder, name, refusal))


@contextlib.contextmanager
def in_turn(folder: Path) -> Iterator[None]:
    """Waits until no other process is filling `folder`, and then keeps them waiting."""
    with contextlib.ExitStack() as held:
        waited = False
        while True:
            try:
                held.enter_context(hold(Folder(folder), ".lock", ""))
                break
            except Taken:
                if not waited:
                    _log.info("Waiting for another process that is filling %s", folder)
                waited = True
                time.sleep(RETRY_SECONDS)
        yield


def _flock(path: Path, held: contextlib.ExitStack, refusal: str) -> bool:
    """The kernel's lock, if the file system has one. filelock's substitute outlives a lost node."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(filelock.FileLock(path, fallback_to_soft=False).acquire(blocking=False))
    except filelock.Timeout:
        raise Taken(refusal) from None
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return False
    return True


@contextlib.contextmanager
def _lease(folder: Folder, name: str, refusal: str) -> Iterator[Check]:
    """Where there are no locks, a live holder keeps rewriting a file. No clocks are compared."""
    me, done = uuid.uuid4().hex.encode(), threading.Event()

    def read() -> bytes:
        with contextlib.suppress(FileNotFoundError):
            return folder.read(name)
        return b""

    def check() -> None:
        if not read().startswith(me):
            raise Taken(refusal)

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(*_FAILED_REQUEST):  # The next beat may get through.
                check()
                folder.write(name, me + uuid.uuid4().hex.encode())

    if found := read():
        for beats in range(BEATS_TO_LAPSE):
            if beats == 2:
                _log.info("Checking whether the run that last used %s is still alive", folder)
            time.sleep(BEAT_SECONDS)
            if not (now := read()):
                break
            if now != found:
                raise Taken(refusal)
    folder.write(name, me)
    time.sleep(BEAT_SECONDS / 2)  # Of two that start together, the later writer stays.
    check()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        done.set()
        heart.join()
        with contextlib.suppress(*_FAILED_REQUEST):  # One that is left behind lapses.
            check()
            folder.remove(name)
