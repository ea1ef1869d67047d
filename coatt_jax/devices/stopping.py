"""Stopping at a point from which the work can go on."""

import contextlib
import logging
from collections.abc import Iterator

from coatt_jax.errors import Stopped

# Asking the other hosts makes each wait for its devices, so it is not done at every step.
STEPS_BETWEEN_POLLS = 16


class StopRequest:
    """Whether a stop has been asked for, at this host or another."""

    def __init__(self) -> None:
        self.arrived = self._deferred = False

    def ask(self, impatient: bool = False) -> None:
        """For a signal's handler. An `impatient` second request does not wait."""
        if not self._deferred or (self.arrived and impatient):
            raise Stopped("Stopped. The same command goes on from here.")
        logging.getLogger(__name__).info("Stopping at the next safe point")
        self.arrived = True

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """While this lasts, the work decides when to stop."""
        self._deferred = True
        try:
            yield
        finally:
            self._deferred = False

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """Suspends `deferred`, for long work that has no points of its own to stop at."""
        before, self._deferred = self._deferred, False
        try:
            if self.arrived:
                self.ask()
            yield
        finally:
            self._deferred = before

    def check(self, step: int = 0, steps_since_check: int = 1) -> None:
        """Raises `Stopped` on every host at the same step."""
        from coatt_jax.devices import hosts

        if hosts.on_any(self.arrived, ask=step % STEPS_BETWEEN_POLLS < steps_since_check):
            raise Stopped("Stopped.")
