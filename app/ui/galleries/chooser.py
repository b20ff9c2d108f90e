"""Choosing, creating, exporting and erasing a gallery. The choice is in the URL, so it survives a reload."""

import io
from collections.abc import Sequence
from functools import partial

import streamlit as st

from curvelens.app.client import Client, Gallery, ImageSource
from curvelens.app.tables import describe_index
from curvelens.app.ui.common import action, client, counted, plain, tell
from curvelens.app.ui.galleries import stored
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed
from curvelens.app.ui.widgets.uploads import drop_zone

_PARAMETER = "gallery"


def choose(first_model: str, other_model: str, noun: str) -> Gallery | None:
    """Show a chooser of all galleries but those of `other_model`, which have their own page, and return the choice."""
    models = sorted((model.name for model in client().models().models), key=lambda name: name != first_model)
    models = [name for name in models if name != other_model]
    galleries = [gallery for gallery in client().galleries.all().galleries if gallery.model != other_model]
    named = {gallery.name: gallery for gallery in galleries}
    if not named:
        with st.container(border=True, width=480):
            _creation_form(models, noun)
        return None
    wanted = st.query_params.get(_PARAMETER)
    chosen = named[wanted] if wanted in named else galleries[0]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = f"gallery after {chosen.name}"
        st.selectbox(
            noun.capitalize(), named, list(named).index(chosen.name), key=key, on_change=_open, args=[key], width=300
        )
        with st.popover("New"):
            _creation_form(models, noun)
        with st.popover("Export or erase", key=f"export or erase {chosen.id}"):
            export = partial(_archive, client(), chosen.name)  # It runs on a thread with no session state.
            st.download_button("Download as one archive", export, "gallery.zip", "application/zip", on_click="ignore")
            st.button(
                f"Erase this {noun} and all its images", f"erase {chosen.id}", on_click=_erase, args=[chosen, noun]
            )
        st.caption(plain(f"Items: {chosen.size:,}. Model: {chosen.model}. Search: {describe_index(chosen.index)}."))
    return chosen


def _creation_form(models: Sequence[str], noun: str) -> None:
    with st.form(f"new {noun}", border=False, clear_on_submit=True):
        st.text_input(f"Name of the new {noun}", key="new gallery's name")
        st.selectbox("Model", models, key="new gallery's model")
        st.form_submit_button(f"Make the {noun}", type="primary", on_click=_create)
    drop_zone("Or import an archive", "archive", _import)


def _open(key: str) -> None:
    st.query_params[_PARAMETER] = st.session_state.pop(key)


@action
def _create() -> None:
    name, model = st.session_state["new gallery's name"].strip(), st.session_state["new gallery's model"]
    with st.spinner("Getting the model ready. The first time, that may take a download…"):
        st.query_params[_PARAMETER] = client().galleries.create(name, model).name


def _import(archives: list[ImageSource]) -> None:
    for archive in archives:
        st.query_params[_PARAMETER] = client().galleries.import_archive(None, io.BytesIO(archive.fetch())).name


def _archive(api: Client, name: str) -> io.BytesIO:
    api.galleries.export_archive(name, file := io.BytesIO())
    return file


@confirmed
def _erase(shown: Gallery, noun: str) -> Change:
    gallery = stored.gallery(shown)
    held = f"{counted(gallery.size, 'item')} and {counted(stored.label_count(gallery.name), 'label')}"
    text = f"The {noun} “{gallery.name}” will be erased, with its {held}."
    yield Question(f"Erase this {noun}?", [text], "Erase", gallery.id)
    client().galleries.delete(gallery.name)
    st.cache_data.clear()
    st.query_params.pop(_PARAMETER, None)
    tell(f"Erased the {noun} “{gallery.name}”.")
