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
    gallery: str,
    item: Item,
    key: str,
    *,
    heading: str = "",
    captioned: bool = True,
    on_search: Callable[[str], None] | None = None,
) -> None:
    with st.container(border=True, width=_TILE_WIDTH, gap="xxsmall", key=f"item {key} {item.id}"):
        picture(gallery, item)
        if captioned:
            _caption(item, heading)
        # The label is part of the key, so that the field shows the store's word and not its own memory.
        field = f"label {key} {item.id} {item.label}"
        with st.popover("Edit", type="tertiary", key=f"edit {field}"):
            st.caption(plain(f"{item.id} {item.name}"))
            st.text_input("Label", item.label or "", key=field, on_change=_relabel, args=[gallery, item.id, field])
            if on_search:
                st.button("Search with this", key=f"search {field}", on_click=on_search, args=[item.id])
            st.button("Erase this image", key=f"erase {field}", on_click=erase, args=[gallery, item.id])


def picture(gallery: str, item: Item, width: int | None = None) -> None:
    if item.source == "image" and (content := thumbnail(gallery, item.id)):
        st.image(content, width=width or "stretch")
    else:
        st.caption(f"No image: from {'a vector' if item.source == 'vector' else 'attributes'}")


def _caption(item: Item, heading: str) -> None:
    st.markdown("  \n".join(filter(None, (heading, f"**{plain(item.label)}**" if item.label else "*no label*"))))
    camera, time = (item.metadata.get(field) for field in ("camera", "time"))
    if facts := [f"camera {camera}"] * (camera is not None) + [str(time).replace("T", " ", 1)] * (time is not None):
        st.caption("  \n".join(map(plain, facts)))


@st.cache_data(max_entries=2000, ttl=600, show_spinner=False)
def thumbnail(gallery: str, item: str) -> bytes | None:
    try:
        return client().items.thumbnail(gallery, item)
    except CurvelensError:  # It was erased a moment ago.
        return None


@action
def _relabel(gallery: str, item: str, field: str) -> None:
    client().items.update(gallery, item, Caption(label=st.session_state.pop(field)))


@action
def erase(gallery: str, item: str) -> None:
    client().items.delete(gallery, [item])
    thumbnail.clear(gallery, item)
