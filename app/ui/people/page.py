"""The People page chooses a gallery, and shows its Search, Load, Browse or Threshold tab."""

import streamlit as st

from curvelens.app.client import Caption, Gallery, ImageSource
from curvelens.app.ui.galleries import adding, chooser, items
from curvelens.app.ui.people import browse, search, threshold
from curvelens.app.ui.widgets.uploads import drop_zone


def page() -> None:
    st.header("Find a person")
    st.html(items.style("1 / 2"))
    if not (gallery := chooser.choose("reid", "fewshot", "gallery")):
        st.caption("A gallery holds crops of people. They are personal data, and stay on this server.")
        return
    tabs = {"Search": search.tab, "Load": _load, "Browse": browse.tab, "Threshold": threshold.tab}
    st.session_state.setdefault(key := search.tab_key(gallery.name), "Search" if gallery.size else "Load")
    tabs[st.segmented_control("Task", tabs, key=key, required=True, label_visibility="collapsed") or "Search"](gallery)


def _load(gallery: Gallery) -> None:
    label = st.text_input("Label for all", placeholder="From subfolders, file names or a CSV", width=420)

    def add(files: list[ImageSource]) -> None:
        adding.add_files(gallery, files, Caption(label=label), people=True)

    folder, single = st.columns(2)
    with folder:
        drop_zone("A folder of crops", "folder of crops", add, folder=True)
    with single:
        drop_zone("Or single crops", "single crops", add)
    st.caption(
        "A subfolder is a person. Camera and time are read from names such as `0002_c1s1_000451_03.jpg` and "
        "`cam3_2027-01-04_13-05-22.jpg`, or from a CSV among the files, with the columns path, label, camera and time. "
        "Nothing is added twice. For more than a few thousand crops, `curvelens gallery add` is quicker."
    )
