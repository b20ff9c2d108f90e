"""Adding uploaded files to a gallery, and reporting the outcome."""

from functools import partial

import streamlit as st

from curvelens.app import loading
from curvelens.app.client import Addition, Caption, Description, Failure, Gallery, ImageSource, label_key
from curvelens.app.ui.common import client, counted, remarks, tell
from curvelens.app.ui.galleries import stored
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed

_MOST_NAMED = 10


def add_files(gallery: Gallery, files: list[ImageSource], given: Caption, *, people: bool) -> list[Addition]:
    """Add uploaded files, and return those that the gallery already holds under a different label.

    Paths are taken relative to the uploaded folder. A table among the files says what to load. With `people`, file
    names are parsed for a person, a camera and a time.
    """
    name = stored.gallery(gallery).name
    is_one_table = len(files) == 1 and files[0].name.lower().endswith(loading.TABLE_SUFFIXES)
    if is_one_table and (names := client().items.attribute_names(name)):
        classes = loading.descriptions(files[0].name, files[0].read(), names)
        (_replace_descriptions if _descriptions_of(gallery, classes) else _add_descriptions)(gallery, classes)
        return []
    found = loading.from_upload(files, people=people)
    entries = loading.overridden(found.entries if people else _as_one_class(found.entries, files), given)
    bar = st.progress(0.0)

    def report(doing: str, done: int, total: int) -> None:
        bar.progress(done / total, f"{doing}: {done:,} of {total:,}")

    results = loading.load(partial(client().items.add, name), entries, report)
    bar.empty()
    elsewhere = [
        result
        for entry, result in zip(entries, results, strict=True)
        if isinstance(result, Addition) and (label := entry.caption.label)
        if label_key(label) != label_key(result.label or "")
    ]
    failures_first = sorted(results, key=lambda result: not isinstance(result, Failure))
    lines = [remark for result in failures_first for remark in remarks(result)]
    lines[_MOST_NAMED:] = [f"And {len(lines) - _MOST_NAMED:,} more."] * (len(lines) > _MOST_NAMED)
    tell(loading.summary(results, found.notes), *lines)
    return elsewhere


def _as_one_class(entries: list[loading.Entry], files: list[ImageSource]) -> list[loading.Entry]:
    """Label a flat folder's photos with the folder's name, unless a table has labelled them."""
    if any(entry.caption.label or "/" in entry.image.name for entry in entries):
        return entries
    folder, slash, _ = files[0].name.partition("/")
    return loading.overridden(entries, Caption(label=folder)) if slash else entries


@confirmed
def _replace_descriptions(gallery: Gallery, classes: list[Description]) -> Change:
    old = _descriptions_of(stored.gallery(gallery), classes)
    named = ", ".join(f"“{label}”" for label in list(old.values())[:_MOST_NAMED]) + ", …" * (len(old) > _MOST_NAMED)
    text = f"The table replaces {counted(len(old), 'description')} in “{gallery.name}”: {named}."
    yield Question("Replace the attributes?", [text], "Replace", old)
    _add_descriptions(gallery, classes)


def _descriptions_of(gallery: Gallery, classes: list[Description]) -> dict[str, str | None]:
    """Return the id and label of each stored attribute description that `classes` would replace."""
    items = stored.every_item(gallery.name, [each.label for each in classes])
    return {item.id: item.label for item in items if item.source == "attributes"}


def _add_descriptions(gallery: Gallery, classes: list[Description]) -> None:
    tell(loading.summary(client().items.add_descriptions(gallery.name, classes)))
