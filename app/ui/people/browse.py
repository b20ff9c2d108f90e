"""The Browse tab pages through a gallery's items, and corrects their labels."""

from functools import partial

import streamlit as st

from curvelens.app.client import Gallery, ItemPaging, LabelPaging
from curvelens.app.ui.common import client, page_of
from curvelens.app.ui.galleries import disc, items
from curvelens.app.ui.galleries.labels import editor
from curvelens.app.ui.people.search import search_with

_PER_PAGE, _LABELS_OFFERED = 32, 1000


def tab(gallery: Gallery) -> None:
    if not gallery.size:
        st.info("The gallery is empty.")
        return
    name = gallery.name
    with st.container(horizontal=True, vertical_alignment="bottom"):
        labels = client().labels.page(name, LabelPaging(limit=_LABELS_OFFERED))
        offered, typed = [each.label for each in labels.labels], labels.total > _LABELS_OFFERED
        label = st.selectbox("Person", offered, None, placeholder="Everybody", accept_new_options=typed, width=260)
        total = client().items.page(name, ItemPaging(label=label, limit=1)).total
        shown = page_of(total, _PER_PAGE, f"page of {name} {label}")
        if label and total:
            editor(gallery, label, "person")
        on_disc = st.toggle("On the disc")
    if on_disc:
        disc.show_labels(client().search.disc(name))
        st.caption("Up to 500 items, along the two directions in which they differ most.")
    with st.container(horizontal=True, gap="xsmall"):
        for item in client().items.page(name, ItemPaging(label=label, limit=_PER_PAGE, offset=shown.start)).items:
            items.tile(gallery, item, "browse", on_search=partial(search_with, name))
