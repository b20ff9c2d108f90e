"""The review of a slide, in which a person confirms or overrules its cells one by one."""

from collections.abc import Sequence

import streamlit as st

from curvelens.app.client import CellPlace, CurvelensError, KeptFailure, KeptField, Slide, wording
from curvelens.app.ui.common import action, client, counted, page_of, tell
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed

_PER_PAGE = 12
_TILE_WIDTH = 222


def title(slide: Slide) -> str:
    """Name a slide and its patient."""
    return " · ".join(filter(None, (slide.details.name, slide.details.patient)))


def contents(results: Sequence[KeptField | KeptFailure]) -> str:
    """Count the cells on these photos, and the decisions that people made on them."""
    cells = [cell for result in results if isinstance(result, KeptField) for cell in result.cells]
    infected, decided = sum(cell.infected for cell in cells), sum(bool(cell.decision) for cell in cells)
    return f"{counted(len(cells), 'cell')} ({infected:,} infected) and {counted(decided, 'review decision')}"


def flagged_cells(slide: Slide) -> None:
    st.subheader("Flagged cells, then near misses", anchor=False)
    if not (cells := slide.cells_to_check()):
        st.caption("There are none.")
        return
    st.caption("Most likely first. One click confirms or overrules a cell, and a second takes that back.")
    _tiles(slide, cells, "strip")


def fields(slide: Slide) -> None:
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
    st.image(client().slide_files.overlay(slide.id, field.id), width="stretch")
    st.caption(wording.RINGS)
    if every_cell:
        cells = [CellPlace(place, index, cell) for index, cell in enumerate(field.cells)]
        _tiles(slide, sorted(cells, key=lambda each: -each.cell.probability), field.id)


def _tiles(slide: Slide, cells: list[CellPlace], key: str) -> None:
    shown = cells[page_of(len(cells), _PER_PAGE, f"page of {slide.id} {key}")]
    # A fixed aspect ratio keeps the buttons from moving while the images load.
    st.html("<style>[class*='st-key-tile'] img { width: 100%; aspect-ratio: 1; }</style>")
    with st.container(horizontal=True, gap="xsmall"):
        for each in shown:
            field = slide.results[each.field].id
            # The decision is part of the key, so that the control shows the stored value and not a stale one.
            control = f"{key} {field} {each.place} {each.cell.decision}"
            with st.container(border=True, width=_TILE_WIDTH, gap="xsmall", key=f"tile {key} {each.number}"):
                st.image(_close_up(slide.id, field, each.place), width="stretch")
                finding = wording.finding(each.cell)
                st.markdown(f"**{each.number}** " + (f":red[{finding}]" if each.cell.infected else finding))
                if not each.cell.counted:
                    st.caption("Counted in another photo")
                st.pills(
                    f"Cell {each.number}",
                    wording.DECISIONS,
                    default=each.cell.decision,
                    format_func=wording.DECISIONS.__getitem__,
                    key=control,
                    on_change=_decide,
                    args=[slide.id, field, each.place, control],
                    label_visibility="collapsed",
                )


@st.cache_data(max_entries=500, ttl=600, show_spinner=False)
def _close_up(slide: str, field: str, cell: int) -> bytes:
    return client().slide_files.close_up(slide, field, cell)


@action
def _decide(slide: str, field: str, cell: int, control: str) -> None:
    client().slides.decide(slide, field, cell, st.session_state[control])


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
