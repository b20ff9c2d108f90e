"""A photo on which a box can be dragged."""

from importlib import resources

import streamlit as st

_FILES = resources.files("curvelens.app.ui.parts")
_cropper = st.components.v2.component(
    "cropper", html=(_FILES / "cropper.html").read_text("utf-8"), js=(_FILES / "cropper.js").read_text("utf-8")
)


def crop_box(data_url: str, key: str) -> list[float] | None:
    """Left, top, right and bottom, as shares of the photo."""
    drawn = st.session_state.get(key, {}).get("box")
    box: list[float] | None = _cropper(data={"photo": data_url, "box": drawn}, key=key, on_box_change=lambda: None).box
    return box
