"""From a model's output for one question to an `Answer`: its ranking, doubts and maps."""

from typing import Any

import numpy as np

from coatt_jax.inference.answer import Answer, Candidate
from coatt_jax.inference.calibration import probabilities
from coatt_jax.inference.choices import Chooser
from coatt_jax.inference.evidence import Pointer
from coatt_jax.inference.sight import Sight
from coatt_jax.models.abstention import UNCHECKED, Prediction
from coatt_jax.models.grounded.text_adapter import embed_questions
from coatt_jax.pipeline.reading import Question
from coatt_jax.text.support import PUNCTUATION
from coatt_jax.workdir.saved import SavedModel

TOP = 5


class Replier:
    def __init__(self, saved: SavedModel, pointer: Pointer | None) -> None:
        self._saved, self._pointer = saved, pointer
        self._chooser = Chooser(saved.answers, saved.encoder)

    def reply(
        self,
        output: Any,
        sight: Sight,
        text: str,
        question: Question,
        top: int | None,
        choices: list[str] | None,
    ) -> Answer:
        """`output` is an `Output` without its batch axis."""
        saved, words, logits = self._saved, question.words, output.logits / self._saved.temperature
        if choices:
            texts, shares = choices, self._chooser.shares(choices, logits, output.view)
        else:
            texts, shares = saved.answers.answers, probabilities(logits, 1)
        by_default = len(choices) if choices else TOP
        best = np.argsort(-shares, kind="stable")[: by_default if top is None else max(top, 1)]
        label = self._chooser.places(choices)[best[0]] if choices else best[0]
        grid = (saved.encoder.grid,) * 2
        maps = _in_order({k: v.reshape(grid) for k, v in output.image_attention.items()})

        # Without a pointer, the attention is all that carries the photo to the answer.
        evidence = np.mean(list(maps.values()), axis=0) if maps else None
        if self._pointer and sight.regions is not None:
            answers = self._embedded(choices, self._pointer.answers)
            evidence = self._pointer.point(
                sight.regions, answers, shares, question.ids, output.emphasis
            )
        return Answer(
            text,
            [Candidate(texts[i], float(shares[i])) for i in best],
            words,
            [
                word
                for word in dict.fromkeys(words)
                if word not in saved.words and word not in PUNCTUATION
            ],
            maps,
            _in_order({k: v[: len(words)] for k, v in output.word_attention.items()}),
            question.cut,
            doubts=self._list_doubts(output, sight, question, texts[best[0]], int(label)),
            evidence=evidence,
        )

    def _embedded(self, choices: list[str] | None, known: np.ndarray) -> np.ndarray:
        if not choices:
            return known
        places = self._chooser.places(choices)
        return known[places] if places.min() >= 0 else self._chooser.embeddings(choices)

    def _list_doubts(
        self, output: Any, sight: Sight, question: Question, answer: str, label: int
    ) -> list[str]:
        """`label` is the index of `answer` among the model's answers, or -1 for a new choice."""
        saved = self._saved
        if not (policy := saved.abstention):
            return [UNCHECKED]
        states = question.states
        vectors = None if states is None else embed_questions([states], saved.variables)
        (is_outlier,) = policy.find_unfamiliar_questions([question.ids], vectors)
        prediction = Prediction(
            question.words,
            saved.words.encode(question.words),
            answer,
            float(probabilities(output.logits, saved.temperature)[label]) * (label >= 0),
            () if output.candidate_scores is None else output.candidate_scores[label],
        )
        return policy.list_doubts(prediction, sight.unfamiliar, is_outlier)


def _in_order(maps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """JAX returns a dictionary sorted by key; readers expect the hierarchy's order."""
    return {level: maps[level] for level in ("word", "phrase", "question") if level in maps}
