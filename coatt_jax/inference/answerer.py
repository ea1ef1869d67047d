"""Answers questions about raw photos."""

import collections
import dataclasses
import operator
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from coatt_jax.devices.precision import products_in
from coatt_jax.devices.tuning import compiled
from coatt_jax.encoders.encoder import Encoder
from coatt_jax.errors import UserError
from coatt_jax.inference.answer import Answer
from coatt_jax.inference.choices import checked
from coatt_jax.inference.evidence import Pointer
from coatt_jax.inference.replies import Replier
from coatt_jax.inference.sight import Eye, Sight
from coatt_jax.models import ModuleFactory, Reading
from coatt_jax.models.grounded.pretrained import MULTIPLIED
from coatt_jax.photos.decoding import ImageSource
from coatt_jax.pipeline.corpus import pad, padded_states
from coatt_jax.pipeline.reading import Question
from coatt_jax.storage import Folder
from coatt_jax.text import check_question
from coatt_jax.workdir.saved import SavedModel

READ_AT_ONCE = 1024
# An image's questions run in batches of one of these sizes, each compiled once for each length.
BATCH_SIZES = (1, 8)
WORD_STEP = 16
SHORT_WIDTHS = (8, 12)  # For a question asked alone, whose time goes with its padded length.


class Answerer:
    """A trained model with its backbone. It may be shared between threads."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved
        self._variables = jax.device_put(_cast_once(saved), jax.local_devices()[0])
        self._apply = compiled(saved.module.apply)
        pointer = Pointer.of(self._variables, saved.encoder.precision)
        self._eye = Eye(Encoder(saved.encoder), pointer, saved.abstention)
        self._replier = Replier(saved, pointer)

    @classmethod
    def open(cls, path: str | os.PathLike[str], module: ModuleFactory | None = None) -> "Answerer":
        """The model in a run's `model/` folder. One trained with a `module` needs it again."""
        return cls(SavedModel.open(Folder(path), module).for_this_machine())

    def answer(
        self,
        image: ImageSource,
        question: str,
        choices: Sequence[str] | None = None,
        top: int | None = None,
        *,
        evidence: bool = True,
    ) -> Answer:
        """`image` is a path, the bytes of a file, a PIL image or an array.

        It ranks the `top` answers that it knows, 5 by default, or else all of the `choices`.
        Without the `evidence`, a new photo takes a little less time.
        """
        check_question(question)
        offered, (sight,) = checked(choices), self._eye.look([self._eye.pixels(image)])
        (found,) = self._answers(sight, self._read([question]), top, offered, evidence=evidence)
        return dataclasses.replace(found, image=image)

    def answer_all(
        self,
        rows: Iterable[tuple[ImageSource, str]],
        top: int | None = None,
        choices: Sequence[str] | None = None,
        *,
        evidence: bool = True,
    ) -> list[Answer]:
        """An answer for each (image, question). Each image is read and encoded once."""
        rows, offered = list(rows), checked(choices)
        by_image = collections.defaultdict(list)
        for row, (image, question) in enumerate(rows):
            check_question(question)
            by_image[image if isinstance(image, Hashable) else id(image)].append(row)
        groups, texts = list(by_image.values()), list(dict.fromkeys(text for _, text in rows))
        chunks = (texts[i : i + READ_AT_ONCE] for i in range(0, len(texts), READ_AT_ONCE))
        read = dict(chain.from_iterable(map(self._read, chunks)))
        answers: dict[int, Answer] = {}
        sights = self._sights([rows[group[0]][0] for group in groups])
        for group, sight in zip(groups, sights, strict=True):
            if isinstance(sight, UserError):
                raise sight
            asked = [(rows[row][1], read[rows[row][1]]) for row in group]
            found = self._answers(sight, asked, top, offered, evidence=evidence)
            answers.update(zip(group, found, strict=True))
        return [dataclasses.replace(answers[i], image=row[0]) for i, row in enumerate(rows)]

    def answer_each(
        self,
        images: Sequence[ImageSource],
        question: str,
        top: int | None = None,
        choices: Sequence[str] | None = None,
        *,
        evidence: bool = True,
    ) -> Iterator[Answer | UserError]:
        """One question about many images, as they are done. One that is unreadable gives why."""
        check_question(question)
        asked, offered = self._read([question]), checked(choices)
        for image, sight in zip(images, self._sights(images), strict=True):
            if isinstance(sight, UserError):
                yield sight
            else:
                (found,) = self._answers(sight, asked, top, offered, evidence=evidence)
                yield dataclasses.replace(found, image=image)

    def warm_up(self) -> None:
        """Compiles the backbone, and the model for one question of each usual length."""
        for words in (*SHORT_WIDTHS, WORD_STEP, 2 * WORD_STEP):
            self.answer(np.zeros((64, 64, 3), np.uint8), "a " * words)

    def features(self, image: ImageSource) -> np.ndarray:
        """[regions, channels] and any layer means, as the feature store would hold them."""
        return self._eye.look([self._eye.pixels(image)])[0].features

    def answer_features(
        self,
        features: np.ndarray,
        questions: Sequence[str],
        top: int | None = None,
        choices: list[str] | None = None,
    ) -> list[Answer]:
        """Answers to questions about one image, from its features."""
        return self._answers(self._eye.sight(features), self._read(questions), top, choices)

    def explain(
        self, features: Iterable[np.ndarray], questions: Sequence[str], images: Sequence[Any]
    ) -> list[Answer]:
        """One question about each photo, from its features and, if it is not None, its image.

        All are padded alike, to compile once.
        """
        asked = self._read(questions) if questions else []
        words = max((len(question.ids) for _, question in asked), default=1)
        pixels = (None if image is None else self._eye.pixels(image) for image in images)
        pairs = zip(map(self._eye.sight, features, pixels), asked, strict=True)
        return [self._answers(sight, [each], None, None, words)[0] for sight, each in pairs]

    def _read(self, texts: Sequence[str]) -> list[tuple[str, Question]]:
        return list(zip(texts, self.saved.question_encoder.encode_texts(texts), strict=True))

    def _sights(self, images: Sequence[ImageSource]) -> Iterator[Sight | UserError]:
        from coatt_jax.features.threads import in_threads  # A lone answer need not import grain.

        size = self._eye.encoder.batch_size
        starts = range(0, len(images), size)
        found = in_threads(lambda i: self._eye.look_at_files(images[i : i + size]), starts, 2)
        yield from tqdm(chain.from_iterable(found), "Answering", len(images), unit="photo", delay=2)

    def _answers(
        self,
        sight: Sight,
        asked: list[tuple[str, Question]],
        top: int | None,
        choices: list[str] | None,
        words: int = 1,
        evidence: bool = True,
    ) -> list[Answer]:
        sight = sight if evidence else Sight(sight.features, sight.unfamiliar)
        size, answers = BATCH_SIZES[len(asked) > 2], []
        for start in range(0, len(asked), size):
            texts, batch = zip(*asked[start : start + size], strict=True)
            output = self._run(sight.features, batch, size, words)
            for row, (text, question) in enumerate(zip(texts, batch, strict=True)):
                mine = jax.tree.map(operator.itemgetter(row), output._replace(member_logits=None))
                answers.append(self._replier.reply(mine, sight, text, question, top, choices))
        return answers if evidence else [dataclasses.replace(a, evidence=None) for a in answers]

    def _run(self, features: np.ndarray, batch: Sequence[Question], size: int, words: int) -> Any:
        width = _width(max(words, *(len(each.ids) for each in batch)), size)
        tokens = pad([each.ids for each in batch] + [[]] * (size - len(batch)), width)
        inputs: list[Any] = [features[None], tokens, np.zeros(size, np.int32) if size > 1 else None]
        if states := [each.states for each in batch if each.states is not None]:
            reading = padded_states(states, size, width), np.full(size, -1, np.int32)
            inputs += [None, Reading._make(reading)]
        with products_in(self.saved.encoder.precision):
            return jax.tree.map(np.asarray, self._apply(self._variables, *inputs))


def _width(words: int, questions: int) -> int:
    fitting = (width for width in SHORT_WIDTHS if questions == 1 and words <= width)
    step = max(WORD_STEP, 1 << (words - 1).bit_length() >> 2)
    return next(fitting, -(-words // step) * step)


def _cast_once(saved: SavedModel) -> dict[str, Any]:
    """Converts the matrices that each call would convert anyway. The logits' stays float32."""

    def cast(path: Any, array: np.ndarray) -> np.ndarray:
        if array.dtype == np.float16:
            return array.astype(np.float32)
        matrix = array.ndim == 2 and path[-1].key in ("kernel", "recurrent")
        hidden = matrix and array.shape[1] != len(saved.answers)
        frozen = path[0].key == "pretrained" and path[-1].key in MULTIPLIED
        return array.astype(saved.encoder.precision) if hidden or frozen else array

    return jax.tree.map_with_path(cast, saved.variables)
