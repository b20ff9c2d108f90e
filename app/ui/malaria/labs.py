"""The Labs page fits a lab to its reviewed and negative slides, and exports reviewed cells for training."""

import streamlit as st

from curvelens.app.client import CurvelensError, Lab, wording
from curvelens.app.ui.common import action, client, counted, plain, tell
from curvelens.app.ui.malaria import fields
from curvelens.app.ui.malaria.smears import describe
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed


def page() -> None:
    st.header("Fit to your lab")
    st.write(
        "Stains, cameras and parasites differ between labs. Review a few slides of either verdict on the Smears page, "
        "and choose them here. Your lab's next slides are then scored with what your decisions taught, and judged by "
        "your own error rates. A slide with no confirmed parasite is taken to be negative."
    )
    slides = {entry.id: describe(entry) for entry in client().slides.find(limit=1000).slides if not entry.synthetic}
    with st.form("fit", width=700):
        st.text_input("Lab", max_chars=100, key="lab name")
        st.multiselect(
            "Reviewed slides, and slides known to be negative", slides, format_func=slides.__getitem__, key="lab slides"
        )
        st.form_submit_button("Fit the lab", type="primary", on_click=_fit)

    for lab in client().labs.all():
        with st.container(horizontal=True, border=True, vertical_alignment="center", width=700):
            st.markdown("  \n".join([f"**{plain(lab.name)}**", *wording.lab_findings(lab)]), width=560)
            st.button("Remove", key=f"remove {lab.name}", on_click=_remove, args=[lab.name])

    st.subheader("Corrected cells")
    st.write("Every red cell that a person confirmed or overruled, as a folder per class to train on.")
    corrections = client().slide_files.corrections
    st.download_button("Download ZIP", corrections, "corrected-cells.zip", "application/zip", on_click="ignore")


@action
def _fit() -> None:
    name, slides = st.session_state["lab name"].strip(), st.session_state["lab slides"]
    if not (name and slides):
        st.toast("Name the lab, and choose at least one slide.")
    elif any(lab.name == name for lab in client().labs.all()):
        _replace(name, slides)
    else:
        client().labs.fit(name, slides)


@confirmed
def _replace(name: str, slides: list[str]) -> Change:
    lab = _stored(name)
    paragraphs = [f"{_summary(lab)} It will be replaced by a fit to {counted(len(slides), 'slide')}."]
    chosen = map(client().slides.get, slides)
    doubtful = (slide for slide in chosen if slide.verdict == "positive" and not slide.cells_confirmed)
    if positive := [f"“{fields.title(slide)}”" for slide in doubtful]:
        paragraphs.append(
            f"The verdict is positive for {', '.join(positive)}. No cell there is confirmed, so real parasites would "
            "count as false alarms, and later infections could be missed."
        )
    yield Question("Replace this lab's fit?", paragraphs, "Replace", lab)
    fitted = client().labs.fit(name, slides, replace=True)
    tell(f"The rate of “{name}” was {lab.false_alarm_rate:.2%}, and is now {fitted.false_alarm_rate:.2%}.")


@confirmed
def _remove(name: str) -> Change:
    lab = _stored(name)
    text = f"{_summary(lab)} The lab will be removed. Slides that use it keep their figures."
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
