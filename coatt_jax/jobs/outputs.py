"""The files in which a finished run or evaluation is read."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from coatt_jax.datasets.tables import output
from coatt_jax.inference.answer import Answer
from coatt_jax.inference.answerer import Answerer
from coatt_jax.inference.evaluation import Evaluator
from coatt_jax.inference.label_errors import Suspects
from coatt_jax.inference.scored import Scored, TrainingSummary, leading
from coatt_jax.metrics.predictions import as_results, as_rows
from coatt_jax.report import card, html
from coatt_jax.storage import Folder
from coatt_jax.workdir.saved import SavedModel


def write_predictions(workdir: Folder, scored: dict[str, Scored]) -> None:
    shown = leading(scored)
    for name, (split, found, credit, _) in scored.items():
        stem = "predictions" if name in ("test", shown) else f"predictions_{name}"
        if name != "val":
            workdir.write_json(f"{stem}.json", as_results(split.examples, found.answers), None)
        elif name != shown:
            continue
        columns: dict[str, Any] = {"predicted_answer": found.answers}
        columns["probability"] = found.confidence.round(6).tolist()
        if credit is not None:  # A vote that only some share earns part of the credit.
            columns["correct"] = [f"{each:.2g}" for each in credit]
        columns["sure"] = [not each for each in found.doubts]
        columns["doubts"] = ["; ".join(each) for each in found.doubts]
        workdir.write(f"{stem}.csv", output.encode(as_rows(split.examples, **columns)))


def write_suspects(workdir: Folder, suspects: Suspects) -> None:
    """Without ids: a position among the training rows would be taken for one in the table."""
    rows = as_rows(
        [each.example for each in suspects.rows],
        with_ids=False,
        predicted_answer=[each.said for each in suspects.rows],
        probability=[round(each.probability, 6) for each in suspects.rows],
        label_probability=[round(each.label_probability, 6) for each in suspects.rows],
    )
    if rows:
        workdir.write(html.SUSPECTS_FILE, output.encode(rows))
    else:
        workdir.remove(html.SUSPECTS_FILE)


def write_card(
    workdir: Folder, evaluator: Evaluator, saved: SavedModel, results: dict[str, Any]
) -> None:
    corpus, keys = evaluator.corpus, evaluator.feed.features.keys
    trained_on = {
        "data": corpus.dataset.name,
        "questions": len(corpus.splits["train"].as_written()),
        "photos": len({photo.picture for photo in corpus.photos("train", keys)}),
    }
    card.write(workdir / "model", card.describe(_name(workdir), trained_on, saved, results))


def write_report(
    workdir: Folder,
    scored: dict[str, Scored],
    evaluator: Evaluator,
    saved: SavedModel,
    notes: Sequence[str],
    training: TrainingSummary,
) -> None:
    split, answerer = scored[leading(scored)].split, Answerer(saved)

    def explain(rows: list[int], photos: list[Any]) -> list[Answer]:
        features = [evaluator.feed.features.read(split.images[row]) for row in rows]
        asked = [split.examples[row].question for row in rows]
        return answerer.explain(features, asked, photos)

    dataset = evaluator.corpus.dataset
    about = f"{dataset.name}, {saved.settings['name']} model"
    page = html.render(_name(workdir), about, scored, explain, training, notes, dataset.photo)
    workdir.write("report.html", page.encode())


def _name(workdir: Folder) -> str:
    return PurePath(workdir.local or workdir.location).name
