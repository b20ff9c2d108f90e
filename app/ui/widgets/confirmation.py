"""The confirmation dialog that precedes every erasure, merge and replacement."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, wraps
from uuid import uuid4

import streamlit as st

from curvelens.app.ui.common import action, plain

_PENDING = "pending question"


@dataclass(frozen=True)
class Question:
    """The dialog's text for an irreversible change. `target` identifies the object, since its name may be reused."""

    title: str
    paragraphs: list[str]
    button: str
    target: object


type Change = Iterator[Question]


@dataclass(frozen=True)
class _Pending:
    """A question that awaits its answer. Its `key` is unique, so that a late click cannot answer the next one."""

    shown: Question
    start: Callable[[], Change]
    repeated: bool = False
    key: str = field(default_factory=lambda: uuid4().hex)


def confirmed[**Arguments](change: Callable[Arguments, Change]) -> Callable[Arguments, None]:
    """Turn a generator that reads the store, yields one `Question` and then makes the change into a callback.

    When the user agrees, the generator starts afresh, and runs past its `yield` only if the question is unchanged.
    Otherwise the new question is asked. It must raise if its target is gone.
    """

    @action
    @wraps(change)
    def ask(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        start = partial(change, *args, **kwargs)
        st.session_state[_PENDING] = _Pending(next(start()), start)

    return ask


def show_pending_question() -> None:
    """Show the dialog if a question is pending. Only its two buttons close it."""
    if pending := st.session_state.get(_PENDING):
        # The popover that the question came from would stay open, on top of the dialog.
        st.html("<style>[data-testid=stPopoverBody] { display: none; }</style>")
        st.dialog(pending.shown.title, dismissible=False)(_dialog)(pending)


def _dialog(pending: _Pending) -> None:
    if pending.repeated:
        st.warning("This changed while you were reading, so nothing was done. Here is how it stands now.")
    for paragraph in pending.shown.paragraphs:
        st.markdown(plain(paragraph))
    st.caption("This cannot be undone.")
    with st.container(horizontal=True, horizontal_alignment="right"):
        cancelled = st.button("Cancel", key=f"cancel {pending.key}")
        agreed = st.button(pending.shown.button, key=f"confirm {pending.key}", type="primary")
    if cancelled or agreed:
        if st.session_state.get(_PENDING) is pending:
            del st.session_state[_PENDING]
            if not cancelled:
                with st.spinner("Working…"):
                    _carry_out(pending)
        st.rerun()


@action
def _carry_out(pending: _Pending) -> None:
    change = pending.start()
    if (question := next(change)) == pending.shown:
        next(change, None)
    else:
        st.session_state[_PENDING] = _Pending(question, pending.start, repeated=True)
