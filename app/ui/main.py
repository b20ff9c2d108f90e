"""The script that Streamlit reruns on every click: it draws the navigation bar, messages and the current page."""

from importlib import import_module

import streamlit as st

from curvelens.app.client import CurvelensError, wording
from curvelens.app.ui import sign_in
from curvelens.app.ui.common import NEXT_PAGE, plain, show_pending_messages
from curvelens.app.ui.registry import PAGES
from curvelens.app.ui.widgets import confirmation, scripts

st.set_page_config(page_title="curvelens", page_icon="🔬", layout="wide")
st.html("<style>.stMainBlockContainer { padding-top: 3.5rem; }</style>")
pages = {
    title: st.Page(import_module(f"curvelens.app.ui.{module}").page, title=title, url_path=path, default=not path)
    for title, path, module, _ in PAGES
}
current = st.navigation(list(pages.values()), position="top")
if title := st.session_state.pop(NEXT_PAGE, None):
    st.switch_page(pages[title])

with st.container():  # Always drawn, so that a message does not shift the widgets below it and reset their state.
    is_medical = any(page.medical_disclaimer for page in PAGES if page.title == current.title)
    st.caption(wording.DISCLAIMER if is_medical else "")
    scripts.debounce_clicks()
    show_pending_messages()
try:
    if sign_in.is_signed_in():
        current.run()
except CurvelensError as error:
    st.error(plain(error.message))
confirmation.show_pending_question()
