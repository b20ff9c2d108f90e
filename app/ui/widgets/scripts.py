"""The Streamlit components that run this folder's JavaScript in the browser."""

from functools import partial
from importlib import resources

import streamlit as st

_read = partial(resources.read_text, "curvelens.app.ui.widgets", encoding="utf-8")
_cropper = st.components.v2.component("cropper", html=_read("cropper.html"), js=_read("cropper.js"))
_double_clicks = st.components.v2.component("double_clicks", js=_read("double_clicks.js"))


def crop_box(data_url: str, key: str) -> list[float] | None:
    """Show a photo, and return the box dragged on it: left, top, right and bottom, as fractions of its size."""
    drawn = st.session_state.get(key, {}).get("box")
    box: list[float] | None = _cropper(data={"photo": data_url, "box": drawn}, key=key, on_box_change=lambda: None).box
    return box


def debounce_clicks() -> None:
    """Make a double-click count as one click. The component takes no room on the page."""
    st.html("<style>.st-key-double-clicks { display: none; }</style>")
    _double_clicks(key="double-clicks")
