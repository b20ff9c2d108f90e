"""A gallery of people, and the four things to do with it."""

import streamlit as st

from curvelens.app.client import Caption, Gallery, ImageSource
from curvelens.app.ui.common import drop_zone
from curvelens.app.ui.parts import adding, galleries, items
from curvelens.app.ui.views.people import browsing, searching, threshold


def page() -> None:
    st.header("Find a person")
    st.html(items.style("1 / 2"))
    if not (gallery := galleries.choose("reid", "fewshot", "gallery")):
        st.caption("A gallery holds crops of people. They are personal data, and stay on this server.")
        return
    tabs = {"Search": searching.tab, "Load": _load, "Browse": browsing.tab, "Threshold": threshold.tab}
    st.session_state.setdefault(key := searching.tab_key(gallery.name), "Search" if gallery.size else "Load")
    tabs[st.segmented_control("Task", tabs, key=key, required=True, label_visibility="collapsed") or "Search"](gallery)


def _load(gallery: Gallery) -> None:
    label = st.text_input("Label for all", placeholder="From subfolders, file names or a CSV", width=420)

    def add(files: list[ImageSource]) -> None:
        adding.add_files(gallery, files, Caption(label=label), people=True)

    for column, what, folder in zip(
        st.columns(2), ("A folder of crops", "Or single crops"), (True, False), strict=True
    ):
        with column:
            drop_zone(what, what, add, folder=folder)
    st.caption(
        "A subfolder is a person. Camera and time are read from names such as `0002_c1s1_000451_03.jpg` and "
        "`cam3_2027-01-04_13-05-22.jpg`, or from a CSV among the files, with the columns path, label, camera and time. "
        "Nothing is added twice. For more than a few thousand crops, `curvelens gallery add` is quicker."
    )
