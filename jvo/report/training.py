"""A training run's page: its scores beside the baselines, its curves and the task's pictures."""

import array
import collections
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jvo.report import page

_MAX_POINTS = 1000


def score_rows(metrics: Mapping[str, float], baselines: Mapping[str, Mapping[str, float]]) -> list[list[str]]:
    """A table with its header: a row for each metric, and a column for the model and for each baseline."""
    columns = [metrics, *baselines.values()]
    names = sorted(metrics, key=lambda name: all(name not in scores for scores in baselines.values()))
    rows = [
        [name, *(f"{scores[name]:.4g}" if name in scores else "" for scores in columns)] for name in names
    ]
    return [["metric", "model", *baselines], *rows]


def score_table(metrics: Mapping[str, float], baselines: Mapping[str, Mapping[str, float]]) -> page.Html:
    header, *rows = score_rows(metrics, baselines)
    return page.table(header, rows)


def training_report(
    name: str,
    step: int,
    rows: Iterable[Mapping[str, Any]],
    metrics: Mapping[str, float],
    baselines: Mapping[str, Mapping[str, float]],
    pictures: Mapping[str, page.Picture],
    config_text: str,
    input_wait_share: float | None = None,
) -> str:
    """`rows` are those of metrics.jsonl."""
    waits = (
        []
        if input_wait_share is None
        else [f"The training step waited for data {input_wait_share:.0%} of the time."]
    )
    return page.page(
        f"Run {name}",
        [
            page.heading(f"Held-out scores at step {step}"),
            score_table(metrics, baselines),
            *(page.picture(pixels, caption) for caption, pixels in pictures.items()),
            page.heading("Curves"),
            page.picture(_curves(rows), "Each logged value against the step"),
            *map(page.paragraph, waits),
            page.heading("Config"),
            page.preformatted(config_text),
        ],
    )


def _curves(rows: Iterable[Mapping[str, Any]]) -> page.Picture:
    series: dict[str, dict[str, array.array[float]]] = {"loss": {}}
    for row in rows:
        for name, value in row.items():
            if name not in ("step", "split") and value is not None:
                series.setdefault(name, {}).setdefault(row["split"], array.array("d")).extend(
                    (row["step"], value)
                )
    columns, lines = 3, math.ceil(len(series) / 3)
    colours: dict[str, str] = collections.defaultdict(lambda: f"C{len(colours)}")
    # Fixed margins and few ticks: measuring and drawing labels is nearly all of a report's time.
    figure = page.new_figure(10, 2.6 * lines, auto_layout=False)
    figure.subplots_adjust(0.08, 0.12 / lines, 0.98, 1 - 0.12 / lines, wspace=0.35, hspace=0.35)
    for place, (name, by_split) in enumerate(series.items(), 1):
        axes = figure.add_subplot(lines, columns, place)
        axes.set_title(name, y=1)
        axes.locator_params(nbins=3)
        for split, flat in by_split.items():
            points = np.reshape(flat, (-1, 2))
            steps, values = np.array(
                [p.mean(0) for p in np.array_split(points, min(len(points), _MAX_POINTS))]
            ).T
            axes.plot(steps, values, ".-" if len(steps) < 30 else "-", label=split, color=colours[split])
        if by_split:
            low, high = axes.dataLim.intervaly
            if 0 < 20 * low < high and name != "learning_rate":
                axes.set_yscale("log")
                axes.minorticks_off()
    if series["loss"]:
        figure.axes[0].legend()  # Every split has a loss, and keeps its colour.
    return page.rasterise(figure)
