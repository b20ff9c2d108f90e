"""A script in the browser that makes a double-click count as one click."""

from importlib import resources

import streamlit as st

_script = st.components.v2.component(
    "double_clicks", js=(resources.files("curvelens.app.ui.parts") / "double_clicks.js").read_text("utf-8")
)


def guard() -> None:
    """Installs the script, which takes no room on the page."""
    st.html("<style>.st-key-double-clicks { display: none; }</style>")
    _script(key="double-clicks")
