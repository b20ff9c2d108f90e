"""The Threshold tab plots genuine and impostor scores, and sets the false-match rate or a fixed threshold."""

from functools import partial
from typing import Any

import streamlit as st

from curvelens.app.client import Gallery
from curvelens.app.tables import describe_calibration, score_histogram
from curvelens.app.ui.common import client, plain
from curvelens.app.ui.galleries import stored
from curvelens.app.ui.galleries.disc import COLOURS
from curvelens.app.ui.widgets.forms import EditForm

_BINS = 30
_KINDS = ("against its own label", "against strangers")


def tab(gallery: Gallery) -> None:
    calibration = client().galleries.calibration(gallery.name)
    st.markdown(plain(describe_calibration(calibration)))
    if bins := score_histogram(calibration, _BINS):
        values = [
            {"score": low, "items": count, "kind": kind}
            for low, *counts in [*bins, (bins[-1][0] + (bins[1][0] - bins[0][0]), 0, 0)]  # Closes the last step.
            for kind, count in zip(_KINDS, counts, strict=True)
        ]
        score = {"field": "score", "type": "quantitative", "title": "An item's best score", "scale": {"zero": False}}
        areas = {
            "data": {"values": values},
            "mark": {"type": "area", "interpolate": "step-after", "opacity": 0.55},
            "encoding": {
                "x": score,
                "y": {"field": "items", "type": "quantitative", "stack": None},
                "color": {"field": "kind", "title": None, "scale": {"domain": _KINDS, "range": COLOURS[:2]}},
            },
        }
        line = {
            "data": {"values": [{"score": calibration.threshold}]},
            "mark": {"type": "rule", "color": "#888", "size": 2},
        }
        st.vega_lite_chart(spec={"layer": [areas, line | {"encoding": {"x": score}}]}, width=760)
    _form(gallery)


def _form(gallery: Gallery) -> None:
    percent, score = round(100 * gallery.settings.false_match_rate, 12), gallery.settings.threshold
    form = EditForm(f"threshold of {gallery.id}", {"percent": percent, "threshold": score})
    with st.form(form.name, width=420):
        title = "Searches for strangers that may match, %"
        st.number_input(title, min(percent, 0.001), 50.0, percent, format="%g", key=form.key("percent"))
        st.number_input("Or a fixed score", value=score, placeholder="Fitted", format="%.4f", key=form.key("threshold"))
        form.submit_button("Save", partial(_save, gallery))


def _save(gallery: Gallery, changes: dict[str, Any]) -> None:
    if "percent" in changes:
        changes["false_match_rate"] = changes.pop("percent") / 100
    stored.configure(gallery, changes)
