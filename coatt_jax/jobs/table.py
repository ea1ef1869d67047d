"""Runs the rows of one of the paper's tables, and sets them beside its own."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from coatt_jax.config import flatten, load_config, run_name
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.published import FULL_SIZES, TABLES
from coatt_jax.storage import Folder

_log = logging.getLogger(__name__)
# Changing these alters nothing that is measured.
_PLACES = (
    "cache_dir",
    "data.dir",
    "data.image_dir",
    "data.download",
    "features.placement",
    "device",
)


def plan(
    spec: str, rows: str, seeds: int, overrides: Mapping[str, str]
) -> dict[str, list[ConfigDict]]:
    """Each row's configs, all checked before the first is run."""
    if rows not in TABLES:
        raise UserError(f"There is no table {rows!r}. Choose --rows from: {', '.join(TABLES)}.")
    first = load_config(spec, overrides).seed
    return {
        variants: [
            load_config(_with(spec, variants), {**overrides, "seed": first + i})
            for i in range(seeds)
        ]
        for variants in TABLES[rows].rows
    }


def _with(spec: str, variants: str) -> str:
    return f"{spec}{',' if ':' in spec else ':'}{variants}"


def table(
    spec: str,
    rows: str,
    seeds: int,
    overrides: Mapping[str, str],
    workdir: Folder,
    stop: StopRequest,
) -> str:
    """Finished runs are checked against their configs and kept; a stopped one resumes."""
    runs = plan(spec, rows, seeds, overrides)
    from coatt_jax.devices import hosts
    from coatt_jax.jobs.train import train

    scores: dict[str, list[dict[str, Any]]] = {variants: [] for variants in runs}
    for variants, configs in runs.items():
        for config in configs:
            run = workdir / f"{run_name(_with(spec, variants))}/seed{config.seed}"
            _log.info("Row %s, seed %d", variants, config.seed)
            results = train(config, run, stop, keep_results=True)
            scores[variants].append(flatten(results.get("test", {})))
    text = _render(rows, scores, _caveats(spec, rows, overrides))
    hosts.from_leader(lambda: workdir.write(f"{rows}.md", text.encode()))
    return text


def _caveats(spec: str, rows: str, overrides: Mapping[str, str]) -> list[str]:
    config, paper = load_config(spec, overrides), TABLES[rows]
    dataset = load_dataset(config, images=False)
    sizes = (len(dataset.train) + len(dataset.val), len(dataset.test))
    caveats = [f"In brackets: the paper's figures, for {paper.data}."]
    if config.data.name != paper.source or sizes not in FULL_SIZES[paper.source]:
        caveats.append(
            f"This is not the paper's full data set: it is {dataset.name} with {sizes[0]:,} "
            f"training and {sizes[1]:,} test questions. The rows cannot be compared with the "
            "paper's, and a small set cannot rank them."
        )
    if changed := [f"{key}={value}" for key, value in overrides.items() if key not in _PLACES]:
        caveats.append(f"Changed from the paper's recipe: {', '.join(changed)}.")
    return [*caveats, *filter(None, [paper.note])]


def _render(rows: str, scores: Mapping[str, list[dict[str, Any]]], caveats: list[str]) -> str:
    """A Markdown table of means over seeds, with their standard deviations."""
    paper = TABLES[rows]

    def cell(runs: list[dict[str, Any]], key: str, published: float | None) -> str:
        values = [run[key] for run in runs if key in run]
        ours = f"{statistics.mean(values):.1f}" if values else "–"
        spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        return ours + spread + ("" if published is None else f" ({published})")

    grid = [["Variant", *paper.columns]]
    for variants, published in paper.rows.items():
        figures: Sequence[float | None] = published or [None] * len(paper.columns)
        pairs = zip(paper.columns.values(), figures, strict=True)
        grid.append([variants, *(cell(scores[variants], key, figure) for key, figure in pairs)])
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in grid]
    return "\n".join([*lines, "", *caveats, ""])
