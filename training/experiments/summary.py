"""An experiment's table and plot. Intervals are Student's, over seeds, and each difference is paired by seed."""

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

_NO_MERIT = "clipped"
"""Shown, but not compared with the control."""


def interval(values: NDArray[np.float64]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval."""
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5)


def write_summary(
    name: str, design: Design, budget: Budget, results: Results, pictured: Mapping[str, Predictions], folder: Path
) -> str:
    """`name`.md, .png and .json. Gives the table."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = _by_condition(design, results) if len(design.arms) == 2 else _by_arm(design, results)
    table = "\n".join("| " + " | ".join(row) + " |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))
    images = {f"{name}.png": _plot(design, results)}
    if pictured:
        images[f"{name}-embedding.png"] = charts.embedding(pictured)
    for file, figure in images.items():
        (folder / file).write_bytes(charts.png(figure))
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
            condition + f", {figure}" * (len(design.figures) > 1),
            *(_mean(arm, figure) for arm in arms),
            _difference(arms[1], arms[0], figure) if figure != _NO_MERIT else "",
            *([design.published.get(condition, "")] if design.published else []),
        ]
        for condition, arms in results.conditions.items()
        for figure in design.figures
    ]


def _by_arm(design: Design, results: Results) -> list[list[str]]:
    columns = [(condition, figure) for condition in results.conditions for figure in design.figures]
    titles = [f"{condition}: {figure}" for condition, figure in columns]

    def cell(arms: Sequence[Arm], place: int, figure: str) -> str:
        if figure == _NO_MERIT:
            return f"{_percent(arms[place], figure).mean():.0f}"
        return _mean(arms[place], figure) + (f" ({_difference(arms[place], arms[0], figure)})" if place else "")

    return [[f"`{design.vary}`", *titles, *(["published"] if design.published else [])]] + [
        [
            str(value),
            *(cell(results.conditions[condition], place, figure) for condition, figure in columns),
            *([design.published.get(str(value), "")] if design.published else []),
        ]
        for place, value in enumerate(design.arms)
    ]


def _plot(design: Design, results: Results) -> Figure:
    figures = [figure for figure in design.figures if figure != _NO_MERIT]
    sweep = len(design.arms) > 2 and all(isinstance(value, int | float) for value in design.arms)
    rows = len(results.conditions) * (len(design.arms) - 1)
    plot = Figure((2.5 + 4 * len(figures), 4 if sweep else 1.3 + 0.28 * rows), layout="constrained")
    for axes, figure in zip(plot.subplots(1, len(figures), squeeze=False, sharey=not sweep)[0], figures, strict=True):
        if sweep:
            for (condition, arms), colour in zip(results.conditions.items(), cycle(charts.COLOURS), strict=False):
                means, margins = zip(*(interval(_percent(arm, figure)) for arm in arms), strict=True)
                axes.errorbar(np.array(design.arms, float), means, margins, marker="o", color=colour, label=condition)
            axes.set(xscale="log", xlabel=design.vary, ylabel=f"{figure}, %")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.legend(frameon=False)
            continue
        gaps = {
            f"{condition}, {arm.value}": interval(_percent(arm, figure) - _percent(arms[0], figure))
            for condition, arms in reversed(results.conditions.items())
            for arm in arms[:0:-1]
        }
        means, margins = zip(*gaps.values(), strict=True)
        axes.errorbar(means, list(gaps), xerr=margins, fmt="o", color=charts.COLOURS[0])
        axes.axvline(0, color="#777", linewidth=1)
        axes.set_xlabel(f"{figure}: points above {design.arms[0]}")
    return plot


def _percent(arm: Arm, figure: str) -> NDArray[np.float64]:
    return np.array([100 * each[figure] for each in arm.figures])


def _mean(arm: Arm, figure: str) -> str:
    return "{:.2f} ± {:.2f}".format(*interval(_percent(arm, figure)))


def _difference(arm: Arm, control: Arm, figure: str) -> str:
    mean, margin = interval(_percent(arm, figure) - _percent(control, figure))
    text = f"{mean:+.2f} ± {margin:.2f}"
    return f"**{text}**" if abs(mean) > margin else text
