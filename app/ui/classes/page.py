"""The Classes page chooses a set of classes, which is a gallery, and shows its Teach, Try or Check tab."""

import streamlit as st

from curvelens.app.ui.classes import check, classify, teach
from curvelens.app.ui.galleries import chooser, items


def page() -> None:
    st.header("Teach it new classes")
    st.html(items.style("1"))
    if not (gallery := chooser.choose("fewshot", "reid", "set of classes")):
        st.caption("Name a set, such as “Houseplants”. Then give each class a few photos, and try it on new ones.")
        return
    tabs = {"Teach": teach.tab, "Try": classify.tab, "Check": check.tab}
    key = f"class tab of {gallery.name}"
    chosen = st.segmented_control("Task", tabs, default="Teach", key=key, required=True, label_visibility="collapsed")
    tabs[chosen](gallery)
