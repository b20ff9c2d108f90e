"""The Labs page measures a lab's false-alarm rate on its negative slides, and exports reviewed cells for training."""

import streamlit as st

from curvelens.app.client import CurvelensError, Lab
from curvelens.app.ui.common import action, client, counted, plain, tell
from curvelens.app.ui.malaria import review
from curvelens.app.ui.malaria.smears import describe
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed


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
            st.button("Remove", key=f"remove {lab.name}", on_click=_remove, args=[lab.name])

    st.subheader("Corrected cells")
    st.write("Every red cell that a person confirmed or overruled, as a folder per class to train on.")
    corrections = client().slide_files.corrections
    st.download_button("Download ZIP", corrections, "corrected-cells.zip", "application/zip", on_click="ignore")


@action
def _fit() -> None:
    name, slides = st.session_state["lab name"].strip(), st.session_state["negative slides"]
    if not (name and slides):
        st.toast("Name the lab, and choose at least one slide.")
    elif any(lab.name == name for lab in client().labs.all()):
        _replace(name, slides)
    else:
        client().labs.fit(name, slides)


@confirmed
def _replace(name: str, slides: list[str]) -> Change:
    lab = _stored(name)
    paragraphs = [f"{_summary(lab)} It will be replaced by a rate measured on {counted(len(slides), 'slide')}."]
    chosen = map(client().slides.get, slides)
    if positive := [f"“{review.title(slide)}”" for slide in chosen if slide.verdict == "positive"]:
        paragraphs.append(
            f"The verdict is positive for {', '.join(positive)}. Real parasites there would count as false alarms, "
            "and later infections could be missed."
        )
    yield Question("Replace this lab's rate?", paragraphs, "Replace", lab)
    fitted = client().labs.fit(name, slides, replace=True)
    tell(f"The rate of “{name}” was {lab.false_alarm_rate:.2%}, and is now {fitted.false_alarm_rate:.2%}.")


@confirmed
def _remove(name: str) -> Change:
    lab = _stored(name)
    text = f"{_summary(lab)} The lab will be removed. Slides that use its rate keep it."
    yield Question("Remove this lab?", [text], "Remove", lab)
    client().labs.remove(name)
    tell(f"Removed the lab “{name}”.")


def _stored(name: str) -> Lab:
    if not (lab := next((lab for lab in client().labs.all() if lab.name == name), None)):
        raise CurvelensError(f"The lab “{name}” has been removed, so nothing was done.")
    return lab


def _summary(lab: Lab) -> str:
    measured = f"{counted(lab.cells, 'cell')} of {counted(lab.slides, 'slide')}"
    return f"“{lab.name}” has a false-alarm rate of {lab.false_alarm_rate:.2%}, measured on {measured}."
