"""Fitting the slide rule to a lab, and taking its corrections away to train on."""

import streamlit as st

from curvelens.app.ui.common import action, client, plain
from curvelens.app.ui.views.smears import describe


def page() -> None:
    st.header("Fit to your lab")
    st.write(
        "Stain and cameras differ, and so does the share of healthy cells that the model flags. Read a few slides "
        "that you know to be negative on the Smears page, and choose them here. Verdicts can then use your own rate."
    )
    slides = {entry.id: describe(entry) for entry in client().slides.find(limit=1000).slides if not entry.synthetic}
    with st.form("fit", width=700):
        st.text_input("Lab", max_chars=100, key="lab name")
        st.multiselect("Slides known to be negative", slides, format_func=slides.__getitem__, key="negative slides")
        st.form_submit_button("Measure the false-alarm rate", type="primary", on_click=_fit)

    for lab in client().labs.all():
        with st.container(horizontal=True, border=True, vertical_alignment="center", width=700):
            counts = f"{lab.flagged:,} of {lab.cells:,} cells were flagged"
            st.markdown(f"**{plain(lab.name)}**: {counts}, so verdicts allow for {lab.false_alarm_rate:.2%}.")
            st.button("Remove", key=f"remove {lab.name}", on_click=action(client().labs.remove), args=[lab.name])

    st.subheader("Corrected cells")
    st.write("Every red cell that a person confirmed or overruled, as a folder per class to train on.")
    corrections = client().slide_files.corrections
    st.download_button("Download ZIP", corrections, "corrected-cells.zip", "application/zip", on_click="ignore")


@action
def _fit() -> None:
    name, slides = st.session_state["lab name"].strip(), st.session_state["negative slides"]
    if name and slides:
        client().labs.fit(name, slides)
    else:
        st.toast("Name the lab, and choose at least one slide.")
