"""The report's charts, as data URLs."""

import base64
import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coatt_jax.metrics.coverage import Curve
from coatt_jax.report.picture import drawing


def by_epoch(history: Sequence[Mapping[str, Any]], title: str, lines: Mapping[str, str]) -> str:
    """A line for each key, under its label."""
    with _chart(file := io.BytesIO(), "Epoch", title) as axes:
        for key, label in lines.items():
            axes.plot(
                *zip(*((row["epoch"], row[key]) for row in history), strict=True), ".-", label=label
            )
        axes.locator_params("x", integer=True)
    return _url(file)


def precision_by_coverage(curve: Curve, scores: Mapping[str, Any]) -> str:
    """With the precision that was asked for, and the point at which the model's own rule lies."""
    with _chart(file := io.BytesIO(), "Coverage: answers kept (%)", "Precision (%)") as axes:
        axes.plot(*curve, marker="." if len(curve.coverage) < 30 else "", label="likeliest first")
        if asked := scores.get("sure_precision"):
            axes.axhline(asked, color="0.4", linestyle="--", linewidth=1, label="asked for")
        if scores.get("coverage"):
            sure = scores["coverage"], scores["accuracy_when_sure"]
            axes.plot(*sure, "o", label="marked sure", clip_on=False)
        axes.set(xlim=(0, 100), ylim=(max(-1, min(axes.get_ylim()[0], 90)), 101))
    return _url(file)


@contextlib.contextmanager
def _chart(file: io.BytesIO, xlabel: str, ylabel: str) -> Iterator[Axes]:
    """Small enough that its text can be read on a phone."""
    with drawing:
        figure = Figure((4.2, 2.8))
        axes = figure.add_axes((0.16, 0.17, 0.8, 0.8), xlabel=xlabel, ylabel=ylabel)
        yield axes
        axes.grid(color="0.9")
        axes.legend(frameon=False)
        figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})


def _url(file: io.BytesIO) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
