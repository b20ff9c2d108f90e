"""Widgets that take images from the user: a drop zone and a camera."""

from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import uuid4

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.typing import UploadedFile

from curvelens.app.client import ImageSource, Preview
from curvelens.app.ui.common import action, client

type OnImages = Callable[[list[ImageSource]], object]

_OPEN_CAMERA = "the open camera"


class Photos:
    """Uploaded images that a page keeps between reruns. A preview is a data URL, or None for an unreadable image."""

    def __init__(self, images: list[ImageSource], preview_side: int = 160) -> None:
        self.images, self.key = images, uuid4().hex
        answers = client().previews(images, preview_side)
        self.previews = [each.data_url if isinstance(each, Preview) else None for each in answers]


def drop_zone(label: str, name: str, on_drop: OnImages, *, folder: bool = False) -> None:
    """Show a file uploader that passes each drop to `on_drop` once, and then empties."""

    def dropped(files: list[UploadedFile]) -> None:
        _release(files)
        with st.spinner(f"Reading {len(files):,}…"):
            on_drop([ImageSource(file.name, file.size, file.getvalue) for file in files])

    st.file_uploader(label, accept_multiple_files="directory" if folder else True, **_once(f"{name} drops", dropped))


def camera(name: str, on_shot: OnImages) -> None:
    """Show a button that opens the camera, which passes each shot to `on_shot` once. One camera is open at a time."""

    def shot(photo: UploadedFile) -> None:
        on_shot([ImageSource.from_bytes(photo.getvalue(), f"webcam {datetime.now():%Y-%m-%d %H.%M.%S}.jpg")])

    def switch() -> None:
        st.session_state[_OPEN_CAMERA] = None if is_open else name

    is_open = st.session_state.get(_OPEN_CAMERA) == name
    st.button("Close the camera" if is_open else "Use the camera", key=f"{name} camera", on_click=switch)
    if is_open:
        once = _once(f"{name} shots", shot)
        # Without a resolution, the stream restarts a second after its box is measured, and a shot taken then is lost.
        st.camera_input("Camera", resolution="480p", label_visibility="collapsed", width=360, **once)


def _once(name: str, consume: Callable[[Any], None]) -> dict[str, Any]:
    """Make a widget's `key` and `on_change`. The key changes after each value, which resets the widget."""
    uses = st.session_state.setdefault(f"{name} uses", 0)

    @action
    def on_change() -> None:
        st.session_state[f"{name} uses"] = uses + 1
        if value := st.session_state[f"{name} {uses}"]:
            consume(value)

    return {"key": f"{name} {uses}", "on_change": on_change}


def _release(files: list[UploadedFile]) -> None:
    """Free the uploads through a private API. Streamlit would hold them, gigabytes in a day, until the tab closes."""
    if (context := get_script_run_ctx()) and hasattr(context.uploaded_file_mgr, "remove_file"):
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)
