"""Renaming, merging and erasing a label."""

import streamlit as st

from curvelens.app.client import CurvelensError, Gallery, ItemPage, Merger, label_key
from curvelens.app.ui.common import client, counted, tell
from curvelens.app.ui.galleries import stored
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed
from curvelens.app.ui.widgets.forms import EditForm


def editor(gallery: Gallery, label: str, noun: str) -> None:
    """Show the controls of one label. `noun` is what a label is on this page: a person, or a class."""
    form = EditForm(f"name of {gallery.id} {label}", {"label": label})
    with st.popover("Rename, merge or erase", key=f"editor of {form.name}"):
        with st.form(form.name, border=False):
            st.text_input(f"A new name, or another {noun}'s", label, key=form.key("label"))
            form.submit_button("Rename", lambda changes: _rename(gallery, label, changes["label"].strip()))
        st.button(f"Erase this {noun}'s images", f"erase {form.name}", on_click=_erase, args=[gallery, label, noun])


def is_merge(gallery: str, label: str, into: str) -> bool:
    """Say whether `into` is another label that exists, and not a new name or a new spelling."""
    return label_key(label) != label_key(into) and bool(stored.size(gallery, into))


@confirmed
def merge(gallery: Gallery, label: str, into: str) -> Change:
    """Move all of one label's items to another label, after confirmation."""
    moved, kept = _first_item(gallery, label), _first_item(gallery, into)
    into = kept.items[0].label or into  # Keep the stored spelling of the target label.
    text = (
        f"“{label}” ({counted(moved.total, 'item')}) will be merged into “{into}” ({counted(kept.total, 'item')}), "
        f"in “{gallery.name}”. Nothing will tell them apart afterwards."
    )
    yield Question("Merge the two?", [text], "Merge", (moved.items[0].id, kept.items[0].id))
    client().labels.merge(gallery.name, Merger(labels=[label], into=into))
    tell(f"Merged “{label}” into “{into}”.")


def _rename(gallery: Gallery, label: str, into: str) -> None:
    if not into:
        raise CurvelensError(f"Type a new name for “{label}”.")
    if is_merge(stored.gallery(gallery).name, label, into):
        merge(gallery, label, into)
    else:
        client().labels.merge(gallery.name, Merger(labels=[label], into=into))
        tell(f"Renamed “{label}” to “{into}”.")


@confirmed
def _erase(gallery: Gallery, label: str, noun: str) -> Change:
    found = _first_item(gallery, label)
    text = f"The {noun} “{label}” will be erased from “{gallery.name}”, with {counted(found.total, 'item')}."
    yield Question(f"Erase this {noun}?", [text], "Erase", found.items[0].id)
    count = client().labels.delete(gallery.name, label)
    st.cache_data.clear()
    tell(f"Erased “{label}”, with {counted(count, 'item')}.")


def _first_item(gallery: Gallery, label: str) -> ItemPage:
    """Fetch a label's size and oldest item. Labels have no id, so that item detects a label that was recreated."""
    if not (found := stored.labelled(stored.gallery(gallery).name, label)).total:
        raise CurvelensError(f"“{label}” is no longer in “{gallery.name}”, so nothing was done.")
    return found
