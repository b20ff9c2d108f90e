"""A set of classes, which is a gallery, and the three things to do with it."""

import streamlit as st

from curvelens.app.ui.parts import galleries, items
from curvelens.app.ui.views.classes import checking, teaching, trying


def page() -> None:
    st.header("Teach it new classes")
    st.html(items.style("1"))
    if not (gallery := galleries.choose("fewshot", "reid", "set of classes")):
        st.caption("Name a set, such as “Houseplants”. Then give each class a few photos, and try it on new ones.")
        return
    tabs = {"Teach": teaching.tab, "Try": trying.tab, "Check": checking.tab}
    key = f"class tab of {gallery.name}"
    tabs[st.segmented_control("Task", tabs, default="Teach", key=key, required=True, label_visibility="collapsed")](
        gallery
    )
