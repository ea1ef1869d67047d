"""Serves a model, with its card and examples to try."""

from pathlib import Path

from ml_collections import ConfigDict

from coatt_jax.datasets import shapes
from coatt_jax.datasets.tables.dataset import read_questions
from coatt_jax.errors import UserError
from coatt_jax.inference.answerer import Answerer
from coatt_jax.jobs.data import layout
from coatt_jax.serving import demo
from coatt_jax.serving.about import EXAMPLES, About, Sample, varied
from coatt_jax.storage import Folder
from coatt_jax.workdir import card


def serve(
    model: str, examples: str, description: str, config: ConfigDict, host: str, port: int
) -> None:
    """`examples` names a table. A bad one is refused before the model is loaded."""
    if config.data.image_dir and not examples:
        raise UserError("--image_dir holds the photos of --examples. Name that table too.")
    rows = varied(read_questions(examples, layout(config))) if examples else []
    answerer = Answerer.open(model)
    offered = [(Path(row.image).read_bytes(), row.question) for row in rows]
    offered = offered or shapes.samples(answerer.saved.answers.answers, EXAMPLES)
    about = About(description, card.read(Folder(model)), list(map(Sample._make, offered)))
    demo.serve(answerer, about, host=host, port=port)
