"""The jobs as Python functions. They leave the process's logging, signals and environment alone.

A table is a path, a DataFrame, a list of dicts or a Hugging Face dataset. Its photos are paths in
the folder `images`, bytes, arrays or PIL images. `settings` are config keys, dotted or nested.
"""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from coatt_jax.config import flatten, load_config, run_name
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.inference.answerer import Answerer
from coatt_jax.models import ModuleFactory
from coatt_jax.storage import Folder

Location = str | os.PathLike[str]
load = Answerer.open


class Run(NamedTuple):
    results: dict[str, Any]  # As in results.json.
    model: Answerer
    workdir: str


@contextlib.contextmanager
def _root_logger_kept() -> Iterator[None]:
    """Orbax logs through absl, which gives the root logger a handler for good if it has none."""
    mine = logging.NullHandler() if logging.root.handlers else logging.StreamHandler()
    logging.root.addHandler(mine)
    try:
        yield
    finally:
        logging.root.removeHandler(mine)


@_root_logger_kept()
def train(
    table: Any = None,
    val: Any = None,
    test: Any = None,
    *,
    images: Location = "",
    workdir: Location = "",
    config: Location = "custom",
    settings: Mapping[str, Any] | None = None,
    module: ModuleFactory | None = None,
    optimizer: Any = None,
) -> Run:
    """Trains on `table`, or on the config's own data. Called again, it resumes.

    `module(words, answers)` makes a Flax module to train in place of the config's model, and
    `optimizer` is an optax optimizer to use in place of the config's.
    """
    from coatt_jax.jobs import train as job

    given = {"train": table, "val": val, "test": test}
    tables = {split: each for split, each in given.items() if each is not None}
    paths = {f"data.{k}": each for k, each in tables.items() if isinstance(each, str | os.PathLike)}
    own = {"data.name": "table", **paths} if tables else {}
    chosen = load_config(os.fspath(config), _overrides(settings, images) | own)
    folder = Folder(workdir or f"runs/{run_name(os.fspath(config))}")
    results = job.train(chosen, folder, StopRequest(), job.Given(tables, module, optimizer))
    return Run(results, load(f"{folder}/model", module), str(folder))


def evaluate(
    model: Answerer | Location,
    table: Any,
    *,
    images: Location = "",
    workdir: Location = "",
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The scores over every row of `table`. A `workdir` gets the predictions and the report."""
    from coatt_jax.jobs import evaluate as job

    given = _overrides(settings, images)  # Those of training will do: the model has its own.
    config = load_config("custom", {k: given[k] for k in given if not k.startswith("model.")})
    saved = (model if isinstance(model, Answerer) else load(model)).saved
    folder = Folder(workdir) if workdir else None
    return job.evaluate(saved, config, folder, StopRequest(), table)["test"]


def _overrides(settings: Mapping[str, Any] | None, images: Location) -> dict[str, Any]:
    return flatten(settings or {}) | ({"data.image_dir": images} if images else {})
