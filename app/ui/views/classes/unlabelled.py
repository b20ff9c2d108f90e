"""The card of the photos that belong to no class, such as those that lay loose in a dropped folder."""

from itertools import batched

import streamlit as st

from curvelens.app.client import Gallery
from curvelens.app.ui.common import client, counted
from curvelens.app.ui.parts import items, stored
from curvelens.app.ui.parts.confirmation import Question, confirmed

_ERASED_AT_ONCE = 5000


def card(gallery: Gallery) -> None:
    """Shows the items that have no label, if there are any."""
    if not (size := stored.size(gallery.name, None)):
        return
    key = f"unlabelled {gallery.id}"
    with st.container(border=True, key=f"card {key}"):
        about, photos = st.columns((1, 2.6), gap="medium")
        with about:
            st.subheader("In no class", anchor=False)
            st.caption(f"Photos with no label: {size:,}. They teach nothing. Give each a class under Edit.")
            st.button("Erase them all", f"erase {key}", on_click=_erase, args=[gallery])
        with photos:
            items.paged_tiles(gallery, None, size, key)


@confirmed
def _erase(gallery: Gallery) -> Question:
    photos = [item.id for item in stored.every_item(stored.gallery(gallery).name, [None])]
    held = f"{counted(len(photos), 'item')} with no label"

    def carry_out() -> str:
        for some in batched(photos, _ERASED_AT_ONCE, strict=False):
            client().items.delete(gallery.name, some)
        st.cache_data.clear()
        return f"Erased {held}."

    return Question(
        "Erase the photos in no class?", [f"{held} will be erased from “{gallery.name}”."], "Erase", photos, carry_out
    )
