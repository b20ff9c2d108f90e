"""Helpers for every page: the client, Markdown escaping, messages from callbacks, and a pager."""

import re
import sys
from collections.abc import Callable
from functools import wraps

import streamlit as st
from pydantic import ValidationError

from curvelens.app.client import Addition, Client, CurvelensError, Failure, Hits, Labelling

API_KEY = "key"
NEXT_PAGE = "next page"  # A callback, which cannot switch pages itself, stores a page's title under this key.
_ERROR, _MESSAGES = "pending error", "pending news"
_MOST_CHOICES = 1000  # With more pages than this, the pager is a number field and not a drop-down list.


def client() -> Client:
    """Return a client that uses the key this visitor typed, and never a key from the server's environment."""
    return _client(st.session_state.get(API_KEY, ""))


@st.cache_resource(show_spinner=False, max_entries=32)
def _client(key: str) -> Client:
    return Client(sys.argv[1], key=key)


def plain(text: str) -> str:
    """Escape Markdown. Streamlit renders most strings, so a file's name could otherwise load a remote image."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as "1 item" or "2,000 items"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def remarks(result: Addition | Hits | Labelling | Failure) -> list[str]:
    """List an image's error or its warnings, each prefixed with the image's name."""
    notices = [result.error] if isinstance(result, Failure) else result.warnings
    return [f"{result.name}: {notice.message}" for notice in notices]


def action[**Arguments](callback: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """Decorate a widget's callback, which runs before the page is drawn, so that its error is shown at the top."""

    @wraps(callback)
    def catching(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            callback(*args, **kwargs)
        except CurvelensError as error:
            st.session_state[_ERROR] = error.message
        except ValidationError as error:
            st.session_state[_ERROR] = f"{error.errors()[0]['msg']}."

    return catching


def tell(*lines: str) -> None:
    """Queue a callback's message, to be shown at the top of the page."""
    st.session_state[_MESSAGES] = lines


def show_pending_messages() -> None:
    if lines := st.session_state.pop(_MESSAGES, None):
        st.info("  \n".join(map(plain, lines)))
    if message := st.session_state.pop(_ERROR, None):
        st.error(plain(message))


def page_of(count: int, size: int, key: str) -> slice:
    """Show a pager for `count` things if they exceed one page of `size`, and return the chosen slice."""
    if count <= size:
        return slice(0, count)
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
