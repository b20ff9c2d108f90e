"""The Check tab shows each class's leave-one-out accuracy, and the examples that may be mislabelled."""

import streamlit as st

from curvelens.app.client import Doubt, Gallery
from curvelens.app.tables import advice
from curvelens.app.ui.common import client, page_of, plain
from curvelens.app.ui.galleries import disc, items

_PER_PAGE = 8
_METHODS = {"prototypes": "the mean of each class", "ridge": "kernel ridge regression"}


def tab(gallery: Gallery) -> None:
    name, review = gallery.name, client().classes.review(gallery.name)
    if not review.classes:
        st.info("Teach it a class first.")
        return
    metrics, plot = st.columns((3, 2), gap="large")
    with metrics:
        rows = [
            {
                "Class": each.label,
                "Examples": each.examples,
                "Right when left out": each.accuracy,
                "Advice": advice(each),
            }
            for each in sorted(review.classes, key=lambda each: each.accuracy or 0)
        ]
        st.dataframe(rows, column_config={"Right when left out": st.column_config.NumberColumn(format="percent")})
        st.caption(
            f"Each of {review.reviewed:,} examples is left out in turn, and classified by {_METHODS[review.method]}."
        )
    with plot:
        disc.show_labels(client().search.disc(name))
    if review.doubts:
        st.subheader("Worth a second look", anchor=False)
    for doubt in review.doubts[page_of(len(review.doubts), _PER_PAGE, f"page of doubts in {name}")]:
        _show_suspect(gallery, doubt)


def _show_suspect(gallery: Gallery, doubt: Doubt) -> None:
    pictured = [client().items.get(gallery.name, item) for item in filter(None, (doubt.id, doubt.twin))]
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        for item in pictured:
            items.picture(gallery.name, item, 96)
        what = f"repeats one of {pictured[1].label}" if doubt.twin else f"looks more like {doubt.looks_like}"
        st.markdown(plain(f"This photo of {doubt.label} {what}."))
        if doubt.looks_like:
            move, key = (gallery, doubt.id, doubt.looks_like), f"move {doubt.id} to {doubt.looks_like}"
            st.button(plain(f"Move it to {doubt.looks_like}"), key, on_click=items.relabel, args=move)
        st.button("Erase it", f"erase {doubt.id}", on_click=items.erase, args=(gallery, doubt.id))
