"""A gallery item's tile: its thumbnail, its caption, and controls to relabel or erase it."""

from collections.abc import Callable

import streamlit as st

from curvelens.app.client import Caption, CurvelensError, Gallery, Item
from curvelens.app.ui.common import action, client, counted, page_of, plain, tell
from curvelens.app.ui.galleries import labels, stored
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed
from curvelens.app.ui.widgets.forms import EditForm

_TILE_WIDTH, _TILES_IN_A_ROW = 136, 6


def style(aspect: str) -> str:
    """Return CSS that fixes the thumbnails' aspect ratio, so that buttons do not move while they load."""
    return f"<style>[class*='st-key-item'] img {{ width: 100%; aspect-ratio: {aspect}; object-fit: contain; }}</style>"


def tile(
    gallery: Gallery,
    item: Item,
    key: str,
    *,
    heading: str = "",
    captioned: bool = True,
    on_search: Callable[[str], None] | None = None,
) -> None:
    with st.container(border=True, width=_TILE_WIDTH, gap="xxsmall", key=f"item {key} {item.id}"):
        picture(gallery.name, item)
        if captioned:
            _caption(item, heading)
        form = EditForm(f"label {key} {item.id}", {"label": item.label or ""})
        with st.popover("Edit", type="tertiary", key=f"edit {form.key('label')}"):
            st.caption(plain(f"{item.id} {item.name}"))
            with st.form(form.name, border=False):
                st.text_input("Label", form.shown["label"], key=form.key("label"))
                form.submit_button("Save", lambda changes: relabel(gallery, item.id, changes["label"]))
            if on_search:
                st.button("Search with this", key=f"search {form.name}", on_click=on_search, args=[item.id])
            st.button("Erase this image", key=f"erase {form.name}", on_click=erase, args=[gallery, item.id])


def paged_tiles(gallery: Gallery, label: str | None, size: int, key: str) -> None:
    """Show a row of a label's `size` items, with a control to page through the rest."""
    shown = page_of(size, _TILES_IN_A_ROW, f"page of {key}")
    with st.container(horizontal=True, gap="xsmall"):
        for item in stored.labelled(gallery.name, label, shown).items:
            tile(gallery, item, key, captioned=False)


def picture(gallery: str, item: Item, width: int | None = None) -> None:
    if item.source == "image" and (content := thumbnail(gallery, item.id)):
        st.image(content, width=width or "stretch")
    else:
        st.caption(f"No image: from {'a vector' if item.source == 'vector' else 'attributes'}")


def _caption(item: Item, heading: str) -> None:
    st.markdown("  \n".join(filter(None, (heading, f"**{plain(item.label)}**" if item.label else "*no label*"))))
    camera, time = (item.metadata.get(field) for field in ("camera", "time"))
    if details := [f"camera {camera}"] * (camera is not None) + [str(time).replace("T", " ", 1)] * (time is not None):
        st.caption("  \n".join(map(plain, details)))


@st.cache_data(max_entries=2000, ttl=600, show_spinner=False)
def thumbnail(gallery: str, item: str) -> bytes | None:
    try:
        return client().items.thumbnail(gallery, item)
    except CurvelensError:  # It was erased a moment ago.
        return None


@action
def relabel(gallery: Gallery, item: str, label: str) -> None:
    """Give an item another label. Moving a label's last item to an existing label is confirmed as a merge."""
    old = client().items.get(gallery.name, item).label
    if old and label.strip() and stored.size(gallery.name, old) == 1 and labels.is_merge(gallery.name, old, label):
        labels.merge(gallery, old, label)
    else:
        client().items.update(gallery.name, item, Caption(label=label))


@confirmed
def erase(gallery: Gallery, item_id: str) -> Change:
    item = client().items.get(gallery.name, item_id)
    named = f"“{item.name}” ({item.id})" if item.name else item.id
    left = counted(stored.size(gallery.name, item.label) - 1, "item")
    after = f"That leaves {left} {f'under “{item.label}”' if item.label else 'with no label'}."
    text = f"The item {named} will be erased from “{gallery.name}”. {after}"
    yield Question("Erase this image?", [text], "Erase", item.id)
    client().items.delete(gallery.name, [item.id])
    thumbnail.clear(gallery.name, item.id)
    tell(f"Erased the item {named}.")
