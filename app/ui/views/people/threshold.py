"""What counts as a match, and why."""

import streamlit as st

from curvelens.app.client import Gallery, GallerySettings
from curvelens.app.tables import describe_calibration, score_histogram
from curvelens.app.ui.common import action, client, plain
from curvelens.app.ui.parts.disc import COLOURS

_BINS = 30
_KINDS = ("against its own label", "against strangers")


def tab(gallery: Gallery) -> None:
    calibration = client().galleries.calibration(gallery.name)
    st.markdown(plain(describe_calibration(calibration)))
    if bins := score_histogram(calibration, _BINS):
        values = [
            {"score": low, "items": count, "kind": kind}
            for low, *counts in [*bins, (bins[-1][0] + (bins[1][0] - bins[0][0]), 0, 0)]  # A step needs its end.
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
    settings, keys = gallery.settings, [f"{field} of {gallery.name} {gallery.settings}" for field in ("rate", "score")]
    with st.form(f"threshold of {gallery.name}", width=420):
        rate = 100 * settings.false_match_rate
        st.number_input(
            "Searches for strangers that may match, %", min(rate, 0.001), 50.0, rate, format="%g", key=keys[0]
        )
        st.number_input("Or a fixed score", value=settings.threshold, placeholder="Fitted", format="%.4f", key=keys[1])
        st.form_submit_button("Save", on_click=_save, args=[gallery.name, *keys])


@action
def _save(gallery: str, rate: str, score: str) -> None:
    settings = GallerySettings(false_match_rate=st.session_state[rate] / 100, threshold=st.session_state[score])
    client().galleries.configure(gallery, settings)
