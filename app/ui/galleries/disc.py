"""A scatter plot of a gallery's items on the Poincaré disc."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import streamlit as st

from curvelens.app.client import Disc, Spot

# Okabe and Ito's colour-blind-safe palette.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a800")
GREY = "#8888"

_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross")
_SIDE = 380


def show_disc(
    disc: Disc, kind_of: Callable[[Spot], str], colours: Mapping[str, str], *, centre: str | None = None
) -> None:
    """Plot each item by its kind. `colours` has every kind, in the legend's order. Grey points go small and behind."""
    spots = [dict(spot) | {"kind": kind_of(spot)} for spot in disc.spots]
    spots += [{"x": 0, "y": 0, "kind": centre, "label": centre, "id": None}] if centre else []
    for spot in spots:
        spot["size"] = 18 if colours[str(spot["kind"])] == GREY else 70
    axes = {
        axis: {"field": axis, "type": "quantitative", "axis": None, "scale": {"domain": [-1.02, 1.02]}} for axis in "xy"
    }
    legend = {"field": "kind", "type": "nominal", "title": None, "legend": {"orient": "bottom", "columns": 3}}
    shapes = [_SHAPES[place % len(_SHAPES)] for place in range(len(colours))]
    points = {
        "data": {"values": sorted(spots, key=lambda spot: spot["size"] == 70)},
        "mark": {"type": "point", "filled": True, "opacity": 0.9},
        "encoding": {
            **axes,
            "color": legend | {"scale": {"domain": list(colours), "range": list(colours.values())}},
            "shape": legend | {"scale": {"domain": list(colours), "range": shapes}},
            "size": {"field": "size", "type": "quantitative", "scale": None},
            "tooltip": [{"field": "label"}, {"field": "id"}],
        },
    }
    rings = [
        {
            "data": {"values": _circle(radius)},
            "mark": {"type": "line", "color": "#888", "strokeWidth": 1, "strokeDash": dashes},
            "encoding": {**axes, "order": {"field": "turn", "type": "quantitative"}},
        }
        for radius, dashes in ((1.0, []), (disc.match_radius, [4, 4]))
        if radius
    ]
    chart = {"layer": [*rings, points], "width": _SIDE, "height": _SIDE, "autosize": {"type": "pad"}}
    st.vega_lite_chart(spec=chart, width="content", height="content")


def show_labels(disc: Disc) -> None:
    """Plot each item by its label. The commonest labels get a colour each, and the rest are grey."""
    counts = Counter(sorted(spot.label for spot in disc.spots if spot.label))
    commonest = [label for label, _ in counts.most_common(2 * len(COLOURS))]
    colours, rest = dict(zip(commonest, 2 * COLOURS, strict=False)), "(others)"
    if any(spot.label not in colours for spot in disc.spots):
        colours[rest] = GREY
    show_disc(disc, lambda spot: spot.label if spot.label and spot.label in colours else rest, colours)


def _circle(radius: float) -> list[dict[str, float]]:
    return [
        {"x": radius * np.cos(turn), "y": radius * np.sin(turn), "turn": turn} for turn in np.linspace(0, 2 * np.pi, 90)
    ]
