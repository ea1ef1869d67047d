"""Orders examples so that the first few are varied."""

import collections
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")


def by_turns(items: Iterable[T], kind: Callable[[T], Hashable]) -> list[T]:
    """The first of each kind, then the second of each, and so on."""
    taken: collections.Counter[Hashable] = collections.Counter()

    def turn(item: T) -> int:
        taken[kind(item)] += 1
        return taken[kind(item)]

    return sorted(items, key=turn)
