"""The script that Streamlit runs on every click."""

import streamlit as st

from curvelens.app.client import CurvelensError, wording
from curvelens.app.ui.common import plain, show_pending_messages
from curvelens.app.ui.parts import confirmation, double_clicks, gate
from curvelens.app.ui.views import cells, labs, models, smears
from curvelens.app.ui.views.classes import page as classes
from curvelens.app.ui.views.people import page as people

st.set_page_config(page_title="curvelens", page_icon="🔬", layout="wide")
st.html("<style>.stMainBlockContainer { padding-top: 3.5rem; }</style>")
cells_page = st.Page(cells.page, title="Cells", url_path="cells")
pages = [
    st.Page(smears.page, title="Smears", default=True),
    cells_page,
    st.Page(labs.page, title="Labs", url_path="labs"),
    st.Page(people.page, title="People", url_path="people"),
    st.Page(classes.page, title="Classes", url_path="classes"),
    st.Page(models.page, title="Models", url_path="models"),
]
current = st.navigation(pages, position="top")
if st.session_state.pop(cells.HANDED_OVER, False):
    st.switch_page(cells_page)

with st.container():  # Always there, so that an error does not shift what follows and reset its state.
    st.caption("" if current.url_path in ("people", "classes") else wording.DISCLAIMER)
    double_clicks.guard()
    show_pending_messages()
try:
    if gate.is_open():
        current.run()
except CurvelensError as error:
    st.error(plain(error.message))
confirmation.show_pending_question()
