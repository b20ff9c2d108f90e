"""The camera, which stays off until it is asked for."""

from collections.abc import Callable
from datetime import datetime

import streamlit as st

from curvelens.app.client import ImageSource
from curvelens.app.ui.common import action

_OPEN = "the open camera"


def camera(name: str, on_shot: Callable[[list[ImageSource]], object]) -> None:
    """Each shot is handed over once, and the camera is ready for the next. Only one is open at a time."""
    shots, is_open = st.session_state.setdefault(f"{name} shots", 0), st.session_state.get(_OPEN) == name

    @action
    def shot() -> None:
        st.session_state[f"{name} shots"] = shots + 1
        if photo := st.session_state[f"{name} shot {shots}"]:
            on_shot([ImageSource.from_bytes(photo.getvalue(), f"webcam {datetime.now():%Y-%m-%d %H.%M.%S}.jpg")])

    def switch() -> None:
        st.session_state[_OPEN] = None if is_open else name

    st.button("Close the camera" if is_open else "Use the camera", key=f"{name} camera", on_click=switch)
    if is_open:
        # Without a resolution, the stream restarts a second after its box is measured, and a shot taken then is lost.
        st.camera_input(
            "Camera",
            key=f"{name} shot {shots}",
            on_change=shot,
            resolution="480p",
            label_visibility="collapsed",
            width=360,
        )
