"""Answers one question, a table of them, or one about each photo in a folder."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from coatt_jax.errors import UserError
from coatt_jax.inference.answer import Answer
from coatt_jax.inference.answerer import Answerer
from coatt_jax.photos.decoding import load_image
from coatt_jax.storage import write_output
from coatt_jax.text import check_question

_log = logging.getLogger(__name__)


def predict_one(
    model: str, image: str, question: str, ranking: dict[str, Any], plot: str
) -> dict[str, Any]:
    """Bad input is refused before the model is loaded. `ranking` holds `top` and `choices`."""
    check_question(question)
    photo = load_image(image)
    answerer = Answerer.open(model)
    answer = answerer.answer(photo, question, **ranking)
    if answer.unknown_words and not answerer.saved.text_encoder:
        _log.warning("The model has never seen these words: %s", ", ".join(answer.unknown_words))
    if answer.cut_words:
        _log.warning("The model reads %d words, so the question was cut.", len(answer.words))
    if plot:
        from coatt_jax.report.picture import save_picture

        save_picture(photo, answer, plot)
    return answer.to_json()


def predict_table(
    model: str, table: str, config: ConfigDict, ranking: dict[str, Any], output: Path | None
) -> str:
    """One row for each question, in the table's order: in `output`, or else returned as CSV."""
    from coatt_jax.datasets.tables.dataset import read_questions
    from coatt_jax.datasets.tables.output import check_output, delimited, encode
    from coatt_jax.jobs.data import layout

    check_output(output or Path())
    examples = read_questions(table, layout(config))
    check_output(output or Path(), len(examples))
    asked = [(e.image, e.question) for e in examples]
    answers = Answerer.open(model).answer_all(asked, evidence=False, **ranking)
    rows = [
        {"question_id": e.id, "image": e.image, "question": e.question, **_columns(answer)}
        for e, answer in zip(examples, answers, strict=True)
    ]
    if output:
        write_output(output, encode(rows, output.suffix))
    return "" if output else delimited(rows)


def predict_folder(
    model: str, folder: str, question: str, ranking: dict[str, Any], output: Path | None
) -> Iterator[str]:
    """One row for each photo, as it is answered: in `output`, or else yielded as CSV."""
    from coatt_jax.datasets.tables.output import check_output, delimited_each, encode_each
    from coatt_jax.datasets.tables.photos import photos_in

    check_question(question)
    if not (photos := photos_in(Path(folder).expanduser())):
        raise UserError(f"There is no photo in {folder}. --image_dir names a local folder of them.")
    check_output(output or Path(), len(photos))
    answerer = Answerer.open(model)
    # A photo that cannot be read keeps its row, with the same columns as any other.
    blank = _columns(answerer.answer(np.zeros((8, 8, 3), np.uint8), question, **ranking))

    def row(place: int, photo: str, found: Answer | UserError) -> dict[str, Any]:
        asked = {"question_id": place, "image": photo, "question": question}
        if isinstance(found, Answer):
            return asked | _columns(found) | {"error": ""}
        _log.warning("%s", found)
        return asked | dict.fromkeys(blank) | {"error": str(found)}

    answers = answerer.answer_each(photos, question, evidence=False, **ranking)
    rows = map(row, itertools.count(), photos, answers)
    if output:
        write_output(output, encode_each(rows, output.suffix))
    else:
        yield from delimited_each(rows)


def _columns(answer: Answer) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for rank, (text, probability) in enumerate(answer.ranked, 1):
        suffix = f"_{rank}" if rank > 1 else ""
        row |= {f"answer{suffix}": text, f"probability{suffix}": round(probability, 6)}
    row |= {"unknown_words": " ".join(answer.unknown_words), "cut_words": answer.cut_words}
    return row | {"sure": answer.sure, "doubts": "; ".join(answer.doubts)}
