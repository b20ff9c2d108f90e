"""Choosing, making, loading and keeping a gallery. The chosen one is in the address, so a reload returns to it."""

import io
from collections.abc import Sequence
from functools import partial

import streamlit as st

from curvelens.app import loading
from curvelens.app.client import Caption, Client, CurvelensError, Failure, Gallery, ImageSource
from curvelens.app.tables import describe_index
from curvelens.app.ui.common import action, client, drop_zone, plain, tell

_PARAMETER = "gallery"
_FAILURES_NAMED = 10


def choose(first_model: str, other_model: str, noun: str) -> Gallery | None:
    """Of every gallery but those on `other_model`, which have a page of their own."""
    models = sorted((model.name for model in client().models().models), key=lambda name: name != first_model)
    models = [name for name in models if name != other_model]
    galleries = [gallery for gallery in client().galleries.all().galleries if gallery.model != other_model]
    named = {gallery.name: gallery for gallery in galleries}
    if not named:
        with st.container(border=True, width=480):
            _maker(models, noun)
        return None
    wanted = st.query_params.get(_PARAMETER)
    chosen = named[wanted] if wanted in named else galleries[0]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = f"gallery after {chosen.name}"
        st.selectbox(
            noun.capitalize(), named, list(named).index(chosen.name), key=key, on_change=_open, args=[key], width=300
        )
        with st.popover("New"):
            _maker(models, noun)
        with st.popover("Export or erase"):
            export = partial(_archive, client(), chosen.name)  # It runs on a thread that does not know the visitor.
            st.download_button("Download as one archive", export, "gallery.zip", "application/zip", on_click="ignore")
            st.button(f"Erase this {noun} and all its images", type="primary", on_click=_erase, args=[chosen.name])
        st.caption(plain(f"Items: {chosen.size:,}. Model: {chosen.model}. Search: {describe_index(chosen.index)}."))
    return chosen


def add_files(gallery: str, files: list[ImageSource], given: Caption) -> None:
    """A folder's own name is left out of its files' paths. If a table came along, it says what to load."""
    tables = [file for file in files if file.name.lower().endswith((".csv", ".tsv"))]
    images = loading.in_folder([file for file in files if file not in tables])
    if len(tables) > 1:
        raise CurvelensError(f"There are {len(tables)} tables among the files. Load one at a time.")
    if tables and not images and (names := client().items.attribute_names(gallery)):
        described = loading.descriptions(tables[0].name, tables[0].read(), names)
        tell(loading.summary(client().items.add_descriptions(gallery, described)))
        return
    if tables:
        entries = loading.from_table(tables[0].name, tables[0].read(), loading.finder(images))
    else:
        entries = loading.from_names(images)
    bar = st.progress(0.0)

    def report(doing: str, done: int, total: int) -> None:
        bar.progress(done / total, f"{doing}: {done:,} of {total:,}")

    results = loading.load(partial(client().items.add, gallery), loading.overridden(entries, given), report)
    bar.empty()
    failures = [f"{each.name}: {each.error.message}" for each in results if isinstance(each, Failure)]
    tell(loading.summary(results), *failures[:_FAILURES_NAMED])


def _maker(models: Sequence[str], noun: str) -> None:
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


@action
def _erase(name: str) -> None:
    client().galleries.delete(name)
    st.cache_data.clear()
