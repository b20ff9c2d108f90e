"""Writes an experiment's table and plot, with Student's t intervals over seeds. Differences are paired by seed."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats

from curvelens.models.progress import roughly
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.report import charts
from curvelens.training.experiments.design import Budget, Design
from curvelens.training.experiments.grid import Arm, Results

_DIAGNOSTIC = "clipped"  # This metric is shown, but not compared with the control.


def interval(values: NDArray[np.float64]) -> tuple[float, float]:
    """Return the mean, and the half-width of its 95% t interval."""
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5)


def write_summary(
    name: str, design: Design, budget: Budget, results: Results, pictured: Mapping[str, Predictions], folder: Path
) -> str:
    """Write `name`.md, `name`.png and `name`.json, and return the Markdown table."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = _by_condition(design, results) if len(design.arms) == 2 else _by_arm(design, results)
    table = "\n".join("| " + " | ".join(row) + " |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))
    images = {f"{name}.png": _plot(design, results)}
    if pictured:
        images[f"{name}-embedding.png"] = charts.embedding(pictured)
    for file, image in images.items():
        (folder / file).write_bytes(charts.png(image))
    tuning = "".join(
        f" Each arm's `{key}` was chosen from {values} on validation data." for key, values in budget.tune.items()
    )
    method = (
        f"Percent on the whole test part, with 95% intervals over {budget.seeds} seeds. Differences are from the "
        f"control, `{design.vary}={design.arms[0]}`, and are bold where the interval leaves out zero.{tuning} "
        f"The runs took {roughly(results.seconds)}."
    )
    texts = [textwrap.fill(text, 120) for text in (budget.about, method, design.published_note)]
    parts = [f"# {design.title}", *texts[:2], table, texts[2], *(f"![{design.title}]({file})" for file in images)]
    (folder / f"{name}.md").write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")
    (folder / f"{name}.json").write_text(results.model_dump_json() + "\n", encoding="utf-8")
    return table


def _by_condition(design: Design, results: Results) -> list[list[str]]:
    header = ["", *map(str, design.arms), "difference", *(["published"] if design.published else [])]
    return [header] + [
        [
            condition + f", {metric}" * (len(design.figures) > 1),
            *(_mean(arm, metric) for arm in arms),
            _difference(arms[1], arms[0], metric) if metric != _DIAGNOSTIC else "",
            *([design.published.get(condition, "")] if design.published else []),
        ]
        for condition, arms in results.conditions.items()
        for metric in design.figures
    ]


def _by_arm(design: Design, results: Results) -> list[list[str]]:
    columns = [(condition, metric) for condition in results.conditions for metric in design.figures]
    titles = [f"{condition}: {metric}" for condition, metric in columns]

    def cell(arms: Sequence[Arm], index: int, metric: str) -> str:
        if metric == _DIAGNOSTIC:
            return f"{_percent(arms[index], metric).mean():.0f}"
        return _mean(arms[index], metric) + (f" ({_difference(arms[index], arms[0], metric)})" if index else "")

    return [[f"`{design.vary}`", *titles, *(["published"] if design.published else [])]] + [
        [
            str(value),
            *(cell(results.conditions[condition], index, metric) for condition, metric in columns),
            *([design.published.get(str(value), "")] if design.published else []),
        ]
        for index, value in enumerate(design.arms)
    ]


def _plot(design: Design, results: Results) -> Figure:
    metrics = [metric for metric in design.figures if metric != _DIAGNOSTIC]
    sweep = len(design.arms) > 2 and all(isinstance(value, int | float) for value in design.arms)
    rows = len(results.conditions) * (len(design.arms) - 1)
    plot = Figure((2.5 + 4 * len(metrics), 4 if sweep else 1.3 + 0.28 * rows), layout="constrained")
    for axes, metric in zip(plot.subplots(1, len(metrics), squeeze=False, sharey=not sweep)[0], metrics, strict=True):
        if sweep:
            for (condition, arms), colour in zip(results.conditions.items(), cycle(charts.COLOURS), strict=False):
                means, margins = zip(*(interval(_percent(arm, metric)) for arm in arms), strict=True)
                axes.errorbar(np.array(design.arms, float), means, margins, marker="o", color=colour, label=condition)
            axes.set(xscale="log", xlabel=design.vary, ylabel=f"{metric}, %")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.legend(frameon=False)
            continue
        gaps = {
            f"{condition}, {arm.value}": interval(_percent(arm, metric) - _percent(arms[0], metric))
            for condition, arms in reversed(results.conditions.items())
            for arm in arms[:0:-1]
        }
        means, margins = zip(*gaps.values(), strict=True)
        axes.errorbar(means, list(gaps), xerr=margins, fmt="o", color=charts.COLOURS[0])
        axes.axvline(0, color="#777", linewidth=1)
        axes.set_xlabel(f"{metric}: points above {design.arms[0]}")
    return plot


def _percent(arm: Arm, metric: str) -> NDArray[np.float64]:
    return np.array([100 * each[metric] for each in arm.figures])


def _mean(arm: Arm, metric: str) -> str:
    return "{:.2f} ± {:.2f}".format(*interval(_percent(arm, metric)))


def _difference(arm: Arm, control: Arm, metric: str) -> str:
    mean, margin = interval(_percent(arm, metric) - _percent(control, metric))
    text = f"{mean:+.2f} ± {margin:.2f}"
    return f"**{text}**" if abs(mean) > margin else text
