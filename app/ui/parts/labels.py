"""Renaming, merging and erasing a label."""

import streamlit as st

from curvelens.app.client import Merger
from curvelens.app.ui.common import action, client, tell


def editor(gallery: str, label: str, noun: str) -> None:
    field = f"new name of {gallery} {label}"
    with st.popover("Rename, merge or erase", key=f"editor of {field}"):
        st.text_input(f"A new name, or another {noun}'s", key=field, on_change=_merge, args=[gallery, label, field])
        st.button(
            f"Erase this {noun}'s images", f"erase {field}", type="primary", on_click=_erase, args=[gallery, label]
        )


@action
def _merge(gallery: str, label: str, field: str) -> None:
    merger = Merger(labels=[label], into=st.session_state.pop(field))
    tell(f"Relabelled as {merger.into}: {client().labels.merge(gallery, merger):,}.")


@action
def _erase(gallery: str, label: str) -> None:
    tell(f"Erased: {client().labels.delete(gallery, label):,}.")
    st.cache_data.clear()
