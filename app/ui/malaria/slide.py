"""The view of one slide: its verdict, details, downloads and review."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from curvelens.app.client import KeptField, Slide, SlideDetails, wording
from curvelens.app.ui.common import client, counted, plain, tell
from curvelens.app.ui.malaria import fields, sheet
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed
from curvelens.app.ui.widgets.forms import EditForm
from curvelens.app.ui.widgets.uploads import drop_zone

PARAMETER = "slide"

_BANNERS = {"positive": st.error, "review": st.warning, "insufficient": st.warning, "none_detected": st.success}
_NO_LAB = "None: the model's default"


def page(slide_id: str) -> None:
    st.button("All slides", icon=":material/arrow_back:", type="tertiary", on_click=st.query_params.clear)
    slide = client().slides.get(slide_id)
    st.header(plain(fields.title(slide)), anchor=False)
    if slide.synthetic:
        st.caption("Synthetic: these fields were drawn by curvelens, and are nobody's blood.")
    _BANNERS[slide.verdict](f"**{wording.VERDICTS[slide.verdict]}.** {plain(slide.explanation)}")
    _figures(slide)
    _toolbar(slide)
    with st.container():
        _warnings(slide)
    with st.container():
        sheet.queue(slide)
    if not slide.synthetic:
        drop_zone("Add more fields of this slide", "more fields", partial(client().slides.add_fields, slide.id))
    fields.browser(slide)


def _warnings(slide: Slide) -> None:
    """Show the fields' warnings. Overlaps need no action, and every field may have one, so they are collapsed."""
    overlaps: list[str] = []
    for result in slide.results:
        warnings = result.warnings if isinstance(result, KeptField) else []
        folded = {warning.message for warning in warnings if warning.code == "overlapping"}
        for remark in wording.remarks(result):
            (overlaps.append if remark in folded else st.warning)(f"**{plain(result.name)}**: {plain(remark)}")
    if overlaps:
        with st.expander(f"Fields that overlap another: {len(overlaps):,}. Each cell is counted once."):
            st.markdown("  \n".join(overlaps))


def _figures(slide: Slide) -> None:
    st.html("<style>[data-testid=stMetricValue] { font-size: 1.5rem; }</style>")
    with st.container(horizontal=True, gap="medium"):
        for name, figure in wording.figures(slide).items():
            value, _, aside = figure.removesuffix(")").partition(" (")
            with st.container(width="content", gap=None):
                st.metric(name, value, width="content")
                st.caption(plain(aside), width="content")


def _toolbar(slide: Slide) -> None:
    files = client().slide_files
    downloads: dict[str, tuple[Callable[[], str | bytes], str, str]] = {
        "Printable report": (partial(files.report, slide.id), "html", "text/html"),
        "CSV": (partial(files.cell_table, slide.id), "csv", "text/csv"),
        "JSON": (slide.model_dump_json, "json", "application/json"),
    }
    with st.container(horizontal=True):
        with st.popover("Name, patient and blood count"):
            _details(slide)
        with st.popover("Species"):
            _species(slide)
        for label, (make, suffix, kind) in downloads.items():
            st.download_button(label, make, f"slide-{slide.id}.{suffix}", kind, on_click="ignore")
        st.button("Erase this slide", f"erase {slide.id}", on_click=_erase, args=[slide.id])


def _details(slide: Slide) -> None:
    given = slide.details
    labs = [lab.name for lab in client().labs.all() if lab.model_hash == slide.model_hash and lab.name != given.lab]
    form = EditForm(f"details {slide.id}", dict(given))
    key = form.key
    with st.form(form.name, border=False):
        st.text_input("Slide", given.name, 200, key("name"))
        st.text_input("Patient", given.patient, 200, key("patient"))
        st.number_input("Red cells, millions per µL", 0.3, 12.0, given.red_cell_count, 0.1, key=key("red_cell_count"))
        st.number_input("Or haematocrit, %", 3.0, 85.0, given.haematocrit, 1.0, key=key("haematocrit"))
        choices = dict.fromkeys([given.lab, None, *labs])
        st.selectbox("Lab", choices, format_func=lambda lab: lab or _NO_LAB, key=key("lab"))
        form.submit_button("Save", lambda changes: client().slides.update(slide.id, SlideDetails(**changes)))


def _species(slide: Slide) -> None:
    form = EditForm(f"species {slide.id}", {"species": slide.details.species})
    with st.form(form.name, border=False):
        names = dict([*wording.SPECIES.items(), (None, "Not recorded")])
        chosen = list(names).index(slide.details.species)
        st.radio("As you identify it. The model names none.", names, chosen, names.__getitem__, form.key("species"))
        form.submit_button("Record", lambda changes: client().slides.update(slide.id, SlideDetails(**changes)))


@confirmed
def _erase(slide_id: str) -> Change:
    slide = client().slides.get(slide_id)
    held = f"{counted(len(slide.results), 'photo')}, {fields.contents(slide.results)}"
    text = f"The slide “{fields.title(slide)}” will be erased, with its {held}."
    yield Question("Erase this slide?", [text], "Erase", slide_id)
    client().slides.delete(slide_id)
    st.cache_data.clear()
    st.query_params.clear()
    tell(f"Erased the slide “{fields.title(slide)}”.")
