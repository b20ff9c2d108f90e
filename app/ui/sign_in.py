"""The sign-in form. If the server needs an API key, no page is shown until it accepts one."""

from http import HTTPStatus

import streamlit as st

from curvelens.app.client import RequestError
from curvelens.app.ui.common import API_KEY, client

_ACCEPTED = "key accepted"


def is_signed_in() -> bool:
    """Say whether the server accepts this session's requests, and show the form if it does not."""
    if not st.session_state.get(_ACCEPTED):
        try:
            client().models()
        except RequestError as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise
            _ask(was_wrong=bool(st.session_state.get(API_KEY)))
            return False
        st.session_state[_ACCEPTED] = True
    return True


def _ask(*, was_wrong: bool) -> None:
    def keep() -> None:
        st.session_state[API_KEY] = "".join(char for char in st.session_state["typed key"] if " " < char <= "~")

    with st.form("sign in", width=480):
        st.subheader("This server needs a key")
        st.text_input("Key", type="password", key="typed key", help="On the server, `curvelens key` prints it.")
        st.form_submit_button("Sign in", type="primary", on_click=keep)
        if was_wrong:
            st.error("That is not one of this server's keys.")
