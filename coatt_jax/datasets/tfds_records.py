"""The records of a prepared tensorflow-datasets set, read without TensorFlow.

Records are parsed as plain protocol buffers, so that an image stays the file that it was.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow_datasets as tfds
from tensorflow_datasets.proto import tf_example_pb2

from coatt_jax.datasets.settings import Layout
from coatt_jax.errors import UserError

_BATCH = 64


class Field(NamedTuple):
    """A leaf of the record's structure."""

    name: str  # Nested names are joined by "/".
    feature: Any
    depth: int  # How many sequences it lies in.

    def values(self, record: Any) -> list[Any]:
        """Its values in `record`, flat."""
        return _stored(record, self.name if self.depth < 2 else f"{self.name}/ragged_flat_values")

    def texts(self, record: Any) -> list[str]:
        values = self.values(record)
        if isinstance(self.feature, tfds.features.ClassLabel):
            return [self.feature.int2str(value) if value >= 0 else "" for value in values]
        return [(v.decode() if isinstance(v, bytes) else str(v)).strip() for v in values]

    def groups(self, record: Any) -> list[list[str]]:
        """The texts of each innermost sequence."""
        texts = self.texts(record)
        if self.depth < 2:
            return [texts]
        ends = itertools.accumulate(_stored(record, f"{self.name}/ragged_row_lengths_0"), initial=0)
        return [texts[start:end] for start, end in itertools.pairwise(ends)]


class Records:
    """The image, questions and answers in each record of the set in `folder`."""

    def __init__(self, folder: Path, data: Layout) -> None:
        try:
            self._builder = tfds.builder_from_directory(folder)
        except (OSError, ValueError) as error:
            raise UserError(f"{folder} is damaged ({error}). Prepare it again.") from error
        info = self._builder.info
        self.folder, self.name, self.splits = folder, info.name, list(info.splits)
        if tfds.core.FileFormat.ARRAY_RECORD not in info.available_file_formats():
            raise UserError(
                f"{folder} is not in the ArrayRecord format. Prepare it in another folder with "
                'file_format="array_record".'
            )
        self._fields = list(_leaves(info.features, "", 0))
        self.image = self._field("image", data.image_column, "image")
        self.question = self._field("question", data.question_column, "question", "questions")
        self.answer = self._field("answer", data.answer_column, "answer", "answers", "label")
        self.type = self._field("type", data.type_column) if data.type_column else None
        self.has_votes = self.answer.depth > self.question.depth
        if (
            self.question.depth > 1
            or self.answer.depth - self.question.depth not in (0, 1)
            or (self.type and self.type.depth != self.question.depth)
        ):
            raise UserError(
                f"In {folder}, each {self.question.name} needs its own answer or list of answers, "
                "and its own type if any. Check the --config.data.*_column keys."
            )

    def _field(self, role: str, given: str, *usual: str) -> Field:
        def suits(field: Field) -> bool:
            is_image = isinstance(field.feature, tfds.features.Image)
            return is_image and not field.depth if role == "image" else not is_image

        choices = list(filter(suits, self._fields))
        if given:
            found = [field for field in choices if field.name == given]
        else:
            ranked = ([f for f in choices if f.name.split("/")[-1].lower() == n] for n in usual)
            found = next(filter(None, ranked), choices if role == "image" else [])
        if len(found) != 1:
            raise UserError(
                f"Name the {role} field of {self.folder} with --config.data.{role}_column=... "
                f"Its choices: {', '.join(field.name for field in choices) or 'none'}."
            )
        return found[0]

    def _source(self, split: str) -> Any:
        try:
            return self._builder.as_data_source(
                split,
                deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES,
                file_format="array_record",
            )
        except (AssertionError, KeyError, ValueError) as error:
            raise UserError(
                f"{self.folder} has no split {split!r}. Choose --config.data.train, .val and .test "
                f"from: {', '.join(self.splits)}."
            ) from error

    def count(self, split: str) -> int:
        return len(self._source(split))

    def size(self, split: str) -> int:
        """About how many bytes the split's records take."""
        info = self._builder.info
        return int(info.dataset_size) * self.count(split) // max(1, info.splits.total_num_examples)

    def read(self, split: str) -> Iterator[Any]:
        source = self._source(split)
        for start in range(0, len(source), _BATCH):
            try:
                batch = source.__getitems__(range(start, min(start + _BATCH, len(source))))
            except (OSError, RuntimeError, IndexError) as error:
                raise UserError(f"{self.folder} is damaged ({error}). Prepare it again.") from error
            yield from map(tf_example_pb2.Example.FromString, batch)

    def is_answered(self, split: str) -> bool:
        first = itertools.islice(self.read(split), _BATCH)
        return any(text for record in first for text in self.answer.texts(record))

    def questions(self, record: Any) -> list[tuple[str, list[str], str]]:
        """Each question in `record`, with its answers and its type."""
        questions = self.question.texts(record)
        if self.has_votes:
            answers = self.answer.groups(record)
        else:
            answers = [[text] for text in self.answer.texts(record)]
        types = self.type.texts(record) if self.type else [""] * len(questions)
        return list(zip(questions, [list(filter(None, a)) for a in answers], types, strict=True))


def _leaves(feature: Any, name: str, depth: int) -> Iterator[Field]:
    if isinstance(feature, tfds.features.Sequence):
        yield from _leaves(feature.feature, name, depth + 1)
    elif isinstance(feature, tfds.features.FeaturesDict):
        for key, inner in feature.items():
            yield from _leaves(inner, f"{name}/{key}" if name else key, depth)
    else:
        yield Field(name, feature, depth)


def _stored(record: Any, key: str) -> list[Any]:
    feature = record.features.feature[key]
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []
