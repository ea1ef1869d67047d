"""Ranks texts that the asker offers, including ones that training never saw."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.encoders.siglip_text import embed_answers, embed_texts, has_text_tower
from coatt_jax.errors import UserError
from coatt_jax.inference.calibration import probabilities
from coatt_jax.text import AnswerVocabulary, loose_key

MAX_CHOICES, MAX_CHOICE_CHARACTERS = 100, 200


def checked(choices: Sequence[str] | None) -> list[str] | None:
    """The distinct choices, each as it was first spelt."""
    if choices is None:
        return None
    if isinstance(choices, str) or not 0 < len(choices) <= MAX_CHOICES:
        raise UserError(f"The choices must be a list of 1 to {MAX_CHOICES} texts.")
    distinct: dict[str, str] = {}
    for choice in (str(each).strip() for each in choices):
        if not loose_key(choice) or len(choice) > MAX_CHOICE_CHARACTERS:
            raise UserError(
                f"A choice has 1 to {MAX_CHOICE_CHARACTERS} characters, unlike {choice[:40]!r}."
            )
        distinct.setdefault(loose_key(choice), choice)
    return list(distinct.values())


class Chooser:
    def __init__(self, answers: AnswerVocabulary, encoder: EncoderSpec) -> None:
        self._places = {
            loose_key(text): i for i, text in reversed(list(enumerate(answers.answers)))
        }
        self._encoder = encoder
        self._embedded: dict[str, Any] = {}

    def places(self, choices: list[str]) -> np.ndarray:
        """Among the model's answers, or -1."""
        return np.array([self._places.get(loose_key(choice), -1) for choice in choices])

    def shares(self, choices: list[str], logits: np.ndarray, view: np.ndarray | None) -> np.ndarray:
        """Probabilities over `choices`, from the model's calibrated logits and what it sees.

        What it sees sets each new choice's share. The known ones divide theirs as the model would.
        """
        places = self.places(choices)
        known = places >= 0
        shares = np.full(len(choices), 1 / len(choices))
        if not known.all():
            if view is None or not self._reads_texts:
                raise UserError(
                    f"This model was not trained on {choices[known.argmin()]!r}. Only the "
                    "`best` recipe on SigLIP can rank such a choice."
                )
            shares = probabilities(self.embeddings(choices) @ view, 1)
        if known.any():
            shares[known] = shares[known].sum() * probabilities(logits[places[known]], 1)
        return shares

    @functools.cached_property
    def _reads_texts(self) -> bool:
        return has_text_tower(self._encoder.backbones)

    def embeddings(self, texts: list[str]) -> np.ndarray:
        found = {text: self._embedded.get(text) for text in texts}
        if new := [text for text in texts if found[text] is None]:
            (tower,), precision = self._encoder.backbones, self._encoder.precision
            embed = functools.partial(embed_texts, tower.name, tower.revision, precision=precision)
            found |= zip(new, embed_answers(new, embed)[0], strict=True)
            self._embedded = found | (self._embedded if len(self._embedded) < 10_000 else {})
        return np.array(list(found.values()))
