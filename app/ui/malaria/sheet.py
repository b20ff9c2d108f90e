"""The review sheet shows enlarged cells side by side. A person decides them one by one, or clears them all at once."""

import base64
from collections.abc import Sequence
from html import escape

import streamlit as st

from curvelens.app.client import CellAddress, CellPlace, Slide, wording
from curvelens.app.ui.common import action, client, counted, page_of

_PER_SHEET = 64  # Enough for the queue of a 15-field slide on which 1% of the cells are flagged.
_TILE_WIDTH = 152
_STYLE = """<style>
[class*='st-key-tile'] figure { margin: 0; font-size: .75rem; line-height: 1.3; }
[class*='st-key-tile'] figcaption { min-height: 1.3em; }
[class*='st-key-tile'] img { width: 100%; aspect-ratio: 1; display: block; border-radius: .25rem; }
[class*='st-key-tile'] .infected img { outline: 3px solid #d53c00; outline-offset: -3px; }
[class*='st-key-tile'] button { min-height: 1.5rem; height: 1.5rem; padding: 0 .4rem; }
[class*='st-key-tile'] button p { font-size: .7rem; }
</style>"""


def queue(slide: Slide) -> None:
    """Show the review queue. The button that clears it comes last, so that nobody reaches it before the cells."""
    if not (cells := slide.cells_to_check()):
        return
    st.subheader("The most suspicious cells", anchor=False)
    st.caption(
        "One click confirms a cell, sets its stage or overrules it, and a second takes that back. "
        "The button below calls all the others healthy."
    )
    shown = tiles(slide, cells, "queue")
    undecided = [slide.address(each) for each in shown if not each.cell.decision]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            f"None of {'the rest' if any(each.cell.confirmed for each in shown) else 'these'} is a parasite",
            # The cells are part of the key, so that a click on an outdated sheet does nothing.
            key=f"clear {slide.id} {[(each.field, each.cell) for each in undecided]}",
            type="primary",
            disabled=not undecided,
            on_click=action(client().slides.decide_sheet),
            args=[slide.id, undecided, "healthy"],
        )
        # The banner with the verdict may be out of view from here.
        elsewhere = sum(not each.cell.decision for each in cells) - len(undecided)
        others = f" Other sheets hold {counted(elsewhere, 'undecided cell')}." if elsewhere else ""
        st.markdown(f"Verdict: **{wording.VERDICTS[slide.verdict]}**.{others}")


def tiles(slide: Slide, cells: Sequence[CellPlace], key: str) -> Sequence[CellPlace]:
    """Show cells with their controls, a sheet at a time, and return those that are shown."""
    shown = cells[page_of(len(cells), _PER_SHEET, f"sheet of {slide.id} {key}")]
    # The pictures are fetched by field and not by rank, so that the server decodes each photo once.
    by_field = sorted(map(slide.address, shown), key=lambda address: address.field)
    pictures = {address: _close_up(slide.id, address.field, address.cell) for address in by_field}
    st.html(_STYLE)
    with st.container(horizontal=True, gap="xsmall"):
        for each in shown:
            address = slide.address(each)
            # The decision is part of the key, so that the control shows the stored value and not a stale one.
            control = f"{key} {address.field} {address.cell} {each.cell.decision}"
            with st.container(width=_TILE_WIDTH, gap="xxsmall", key=f"tile {key} {each.number}"):
                st.html(_figure(each, pictures[address]))
                st.pills(
                    f"Cell {each.number}",
                    wording.DECISIONS if each.cell.flagged or each.cell.infected else wording.FINDINGS,
                    default=each.cell.decision,
                    format_func=wording.DECISIONS.__getitem__,
                    key=control,
                    on_change=_decide,
                    args=[slide.id, address, control],
                    label_visibility="collapsed",
                )
    return shown


def _figure(each: CellPlace, picture: str) -> str:
    caption = escape(wording.finding(each.cell)) + ("" if each.cell.counted else ". Counted in another photo")
    return (
        f"<figure class='{'infected' * each.cell.infected}'><img src='{picture}' alt='Cell {each.number}'>"
        f"<figcaption><b>{each.number}</b> {caption}</figcaption></figure>"
    )


@st.cache_data(max_entries=500, ttl=600, show_spinner=False)
def _close_up(slide: str, field: str, cell: int) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(client().slide_files.close_up(slide, field, cell)).decode()}"


@action
def _decide(slide: str, address: CellAddress, control: str) -> None:
    client().slides.decide(slide, address.field, address.cell, st.session_state[control])
