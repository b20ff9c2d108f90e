"""An item as a tile, with what can be done to it."""

from collections.abc import Callable

import streamlit as st

from curvelens.app.client import Caption, CurvelensError, Item
from curvelens.app.ui.common import action, client, plain

_TILE_WIDTH = 136


def style(aspect: str) -> str:
    """A picture that took its room only once loaded would move the buttons under a click."""
    return f"<style>[class*='st-key-item'] img {{ width: 100%; aspect-ratio: {aspect}; object-fit: contain; }}</style>"


def tile(
    gallery: str, item: Item, key: str, *, heading: str = "", on_search: Callable[[str], None] | None = None
) -> None:
    with st.container(border=True, width=_TILE_WIDTH, gap="xxsmall", key=f"item {key} {item.id}"):
        picture(gallery, item)
        st.markdown("  \n".join(filter(None, (heading, f"**{plain(item.label)}**" if item.label else "*no label*"))))
        if facts := [
            plain(f"{field} {item.metadata[field]}") for field in ("camera", "time") if field in item.metadata
        ]:
            st.caption("  \n".join(facts))
        # The label is part of the key, so that the field shows the store's word and not its own memory.
        field = f"label {key} {item.id} {item.label}"
        with st.popover("Edit", type="tertiary", key=f"edit {field}"):
            st.caption(plain(f"{item.id} {item.name}"))
            st.text_input("Label", item.label or "", key=field, on_change=_relabel, args=[gallery, item.id, field])
            if on_search:
                st.button("Search with this", key=f"search {field}", on_click=on_search, args=[item.id])
            st.button("Erase this image", key=f"erase {field}", on_click=_erase, args=[gallery, item.id])


def picture(gallery: str, item: Item, width: int | None = None) -> None:
    if item.source == "image" and (content := _thumbnail(gallery, item.id)):
        st.image(content, width=width or "stretch")
    else:
        st.caption("No image")


@st.cache_data(max_entries=2000, ttl=600, show_spinner=False)
def _thumbnail(gallery: str, item: str) -> bytes | None:
    try:
        return client().items.thumbnail(gallery, item)
    except CurvelensError:  # It was erased a moment ago.
        return None


@action
def _relabel(gallery: str, item: str, field: str) -> None:
    client().items.update(gallery, item, Caption(label=st.session_state.pop(field)))


@action
def _erase(gallery: str, item: str) -> None:
    client().items.delete(gallery, [item])
    _thumbnail.clear(gallery, item)
