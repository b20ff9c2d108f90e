"""A slide's fields are shown one at a time, with their cells ringed, and can be erased."""

from collections.abc import Sequence

import streamlit as st

from curvelens.app.client import CellPlace, CurvelensError, KeptFailure, KeptField, Slide, wording
from curvelens.app.ui.common import client, counted, tell
from curvelens.app.ui.malaria import sheet
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed

_OVERLAY_WIDTH = 900


def title(slide: Slide) -> str:
    """Name a slide and its patient."""
    return " · ".join(filter(None, (slide.details.name, slide.details.patient)))


def contents(results: Sequence[KeptField | KeptFailure]) -> str:
    """Count the cells on these photos, and the decisions that people made on them."""
    cells = [cell for result in results if isinstance(result, KeptField) for cell in result.cells]
    infected, decided = sum(cell.infected for cell in cells), sum(bool(cell.decision) for cell in cells)
    return f"{counted(len(cells), 'cell')} ({infected:,} infected) and {counted(decided, 'review decision')}"


def browser(slide: Slide) -> None:
    """Show the chosen field, and on request every cell of it enlarged."""
    if not slide.results:
        return
    st.subheader("Fields", anchor=False)
    names = {result.id: f"{number}. {result.name}" for number, result in enumerate(slide.results, 1)}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox("Field", names, format_func=names.__getitem__, key=f"field of {slide.id}", width=240)
        every_cell = st.toggle("Every cell enlarged")
        st.button("Erase this field", f"erase {chosen}", on_click=_erase_field, args=[slide.id, chosen])
    place = list(names).index(chosen)
    if not isinstance(field := slide.results[place], KeptField):
        return
    st.image(client().slide_files.overlay(slide.id, field.id), width=_OVERLAY_WIDTH)
    st.caption(wording.RINGS)
    if every_cell:
        cells = [CellPlace(place, index, cell) for index, cell in enumerate(field.cells)]
        sheet.tiles(slide, sorted(cells, key=lambda each: -each.cell.probability), field.id)


@confirmed
def _erase_field(slide_id: str, field_id: str) -> Change:
    slide = client().slides.get(slide_id)
    if not (field := next((result for result in slide.results if result.id == field_id), None)):
        raise CurvelensError("That field has been erased already.")
    named = f"field {slide.results.index(field) + 1}, “{field.name}”,"
    text = f"The photo of {named} will be erased from “{title(slide)}”, with {contents([field])}."
    yield Question("Erase this field?", [text], "Erase", field_id)
    client().slides.remove_field(slide_id, field_id)
    st.cache_data.clear()
    tell(f"Erased {named} from the slide.")
