"""What the page says of its model, and what it offers to try."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from coatt_jax.datasets import Example
from coatt_jax.report.turns import by_turns

EXAMPLES = 6


class Sample(NamedTuple):
    photo: bytes  # Its file, which stays on the server: metadata may name a person or a place.
    question: str


@dataclass(frozen=True)
class About:
    description: str = ""  # In the owner's words.
    card: dict[str, Any] | None = None  # Older models have none.
    samples: Sequence[Sample] = ()


def varied(examples: Iterable[Example]) -> list[Example]:
    """The first few rows of a table, taking its photos in turn."""
    return by_turns(examples, lambda example: example.image)[:EXAMPLES]
