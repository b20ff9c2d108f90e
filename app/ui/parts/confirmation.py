"""The one dialog that stands before every erasure, merge and replacement."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from uuid import uuid4

import streamlit as st

from curvelens.app.ui.common import action, plain, tell

_PENDING = "pending question"


@dataclass(frozen=True)
class Question:
    """A question describes a change that cannot be undone, as the store stands now.

    `paragraphs` name the target and say what it holds. `target` is its id, or whatever else tells it from a namesake.
    `carry_out` makes the change, and returns the sentence that reports it.
    """

    title: str
    paragraphs: list[str]
    button: str
    target: object
    carry_out: Callable[[], str] = field(compare=False)


@dataclass(frozen=True)
class _Pending:
    """`key` is new for each asking, so that a click meant for one question cannot answer the next."""

    shown: Question
    describe: Callable[[], Question]
    repeated: bool = False
    key: str = field(default_factory=lambda: uuid4().hex)


def confirmed[**Arguments](describe: Callable[Arguments, Question]) -> Callable[Arguments, None]:
    """Turns a function that describes a change into a callback that asks about it.

    `describe` must read the store, and raise if its target is gone. It is called again when the user agrees, and the
    change is made only if the question is still the same. Otherwise the new question is asked.
    """

    @action
    @wraps(describe)
    def ask(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        bound = partial(describe, *args, **kwargs)
        st.session_state[_PENDING] = _Pending(bound(), bound)

    return ask


def show_pending_question() -> None:
    """Shows the dialog, if a question waits. Only its two buttons close it."""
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
    if (question := pending.describe()) == pending.shown:
        tell(question.carry_out())
    else:
        st.session_state[_PENDING] = _Pending(question, pending.describe, repeated=True)
