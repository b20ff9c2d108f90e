"""The Smears page starts a slide or opens a stored one. The slide's id is in the URL, so it survives a reload."""

import streamlit as st

from curvelens.app.client import Classification, ImageSource, KeptFailure, SlideEntry, SmearOptions
from curvelens.app.ui.common import NEXT_PAGE, action, client, page_of, plain
from curvelens.app.ui.malaria import cells, slide
from curvelens.app.ui.widgets.uploads import drop_zone

_PER_PAGE = 15


def page() -> None:
    if opened := st.query_params.get(slide.PARAMETER):
        slide.page(opened)
        return
    st.header("Read a thin smear")
    lab = None
    if labs := [each.name for each in client().labs.all()]:
        lab = st.selectbox("Lab", labs, None, placeholder="None: the model's default", width=420)
    drop_zone("Drop in the photos of one slide", "new slide", lambda images: _start(images, lab))
    st.caption(
        "Straight from a microscope camera, or from a phone held to the eyepiece. A negative verdict takes about 15 "
        "fields, and you can add more later. Images of single cells work too."
    )
    st.button("Try a synthetic example", on_click=action(lambda: _open(client().slides.create_example().id)))
    _stored_slides()


def _start(images: list[ImageSource], lab: str | None) -> None:
    new = client().slides.create(images, SmearOptions(lab=lab))
    if all(isinstance(result, KeptFailure) for result in new.results) and _are_cells(new.model, images):
        client().slides.delete(new.id)
        cells.classify(new.model, images)
        st.session_state[NEXT_PAGE] = "Cells"
    else:
        _open(new.id)


def _are_cells(model: str, images: list[ImageSource]) -> bool:
    return any(isinstance(result, Classification) and result.label for result in client().classify(model, images[:16]))


def _open(slide_id: str) -> None:
    st.query_params[slide.PARAMETER] = slide_id


def _stored_slides() -> None:
    if not client().slides.find(limit=1).total:
        return
    st.subheader("Kept slides")
    search = st.text_input("Find by slide or patient", width=420)
    shown = page_of(client().slides.find(search, limit=1).total, _PER_PAGE, f"page of slides {search}")
    for entry in client().slides.find(search, limit=_PER_PAGE, offset=shown.start).slides:
        st.button(plain(describe(entry)), key=entry.id, type="tertiary", on_click=_open, args=[entry.id])


def describe(entry: SlideEntry) -> str:
    return " · ".join(filter(None, (f"{entry.read_at.astimezone():%Y-%m-%d %H:%M}", entry.name, entry.patient)))
