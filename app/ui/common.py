"""What every page needs: the client, safe text, and actions that happen once."""

import re
import sys
from collections.abc import Callable
from functools import wraps

import streamlit as st
from pydantic import ValidationError
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from curvelens.app.client import Addition, Client, CurvelensError, Failure, Hits, ImageSource, Labelling

KEY = "key"
_ERROR, _NEWS = "pending error", "pending news"
_MOST_CHOICES = 1000


def client() -> Client:
    """With the visitor's own key, and never with one that the server was given."""
    return _client(st.session_state.get(KEY, ""))


@st.cache_resource(show_spinner=False, max_entries=32)
def _client(key: str) -> Client:
    return Client(sys.argv[1], key=key)


def plain(text: str) -> str:
    """Streamlit reads most strings as Markdown, in which a file's name could load a picture from anywhere."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as "1 item" or "2,000 items"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def remarks(result: Addition | Hits | Labelling | Failure) -> list[str]:
    """Says why an image could not be used, or what its sender should know about how it was."""
    notices = [result.error] if isinstance(result, Failure) else result.warnings
    return [f"{result.name}: {notice.message}" for notice in notices]


def action[**Arguments](callback: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """For a widget's callback, which runs before the page. Its failure is shown at the top."""

    @wraps(callback)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            callback(*args, **kwargs)
        except CurvelensError as error:
            st.session_state[_ERROR] = error.message
        except ValidationError as error:
            st.session_state[_ERROR] = f"{error.errors()[0]['msg']}."

    return guarded


def tell(*lines: str) -> None:
    """From a callback: what it has done, to be shown at the top."""
    st.session_state[_NEWS] = lines


def show_pending_messages() -> None:
    if lines := st.session_state.pop(_NEWS, None):
        st.info("  \n".join(map(plain, lines)))
    if message := st.session_state.pop(_ERROR, None):
        st.error(plain(message))


def drop_zone(label: str, name: str, on_drop: Callable[[list[ImageSource]], object], *, folder: bool = False) -> None:
    """Hands each drop over once, and empties. Streamlit would otherwise offer the files again on every click."""
    drops = st.session_state.setdefault(f"{name} drops", 0)

    @action
    def dropped() -> None:
        st.session_state[f"{name} drops"] = drops + 1
        files = st.session_state[f"{name} {drops}"]
        _release(files)
        if images := [ImageSource(file.name, file.size, file.getvalue) for file in files]:
            with st.spinner(f"Reading {len(images):,}…"):
                on_drop(images)

    st.file_uploader(
        label, accept_multiple_files="directory" if folder else True, key=f"{name} {drops}", on_change=dropped
    )


def _release(files: list[UploadedFile]) -> None:
    """Streamlit would hold every upload until the tab closes, which over a day's slides is gigabytes."""
    if (context := get_script_run_ctx()) and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager):
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)


def page_of(count: int, size: int, key: str) -> slice:
    """A control to page through `count` things, if they need it."""
    if count <= size:
        return slice(count)
    if count > size * _MOST_CHOICES:
        last = -(-count // size)
        number = st.number_input(f"Page, of {last:,}", 1, last, key=f"{key} by number", width=260)
        return slice((number - 1) * size, number * size)
    start = st.selectbox(
        "Showing",
        range(0, count, size),
        format_func=lambda start: f"{start + 1:,} to {min(start + size, count):,} of {count:,}",
        key=key,
        width=260,
    )
    return slice(start, start + size)
