"""A card for each class."""

from functools import partial
from pathlib import PurePosixPath

import streamlit as st

from curvelens.app.client import (
    NONE_OF_THESE,
    Caption,
    ClassReview,
    Gallery,
    ImageSource,
    ItemPaging,
    LabelPaging,
    label_key,
)
from curvelens.app.tables import advice
from curvelens.app.ui.common import client, drop_zone, page_of, plain, tell
from curvelens.app.ui.parts import items
from curvelens.app.ui.parts.camera import camera
from curvelens.app.ui.parts.galleries import add_files
from curvelens.app.ui.parts.labels import editor

_CARDS_PER_PAGE, _PHOTOS_PER_CARD = 6, 6


def tab(gallery: Gallery) -> None:
    name = gallery.name
    # A class exists in the store only through its photos. Until it has one, it lives here.
    empty: dict[str, str] = st.session_state.setdefault(f"empty classes of {name}", {})
    naming, loading = st.columns(2, gap="large")
    with naming:
        st.text_input("Name a new class", key="new class", on_change=_name_class, args=[name, empty])
        shown = page_of(
            client().labels.page(name, LabelPaging(limit=1)).total, _CARDS_PER_PAGE, f"page of classes in {name}"
        )
    with loading:
        drop_zone(
            "Or add a folder that holds a folder for each class", "classes", partial(_add_folder, name), folder=True
        )
        if client().items.attribute_names(name):
            drop_zone("Or a CSV with each class's attributes", "attributes", partial(_add_folder, name))

    reviews = {each.label: each for each in client().classes.review(name).classes}
    sizes = {
        each.label: each.size
        for each in client().labels.page(name, LabelPaging(limit=_CARDS_PER_PAGE, offset=shown.start or 0)).labels
    }
    for key in [key for key, label in empty.items() if _size(name, label)]:
        del empty[key]
    for label in dict.fromkeys([*reversed(empty.values()), *sizes]):
        if label != NONE_OF_THESE:
            _card(name, label, sizes.get(label, 0), reviews.get(label))
    if gallery.size:
        _card(name, NONE_OF_THESE, _size(name, NONE_OF_THESE), None)


def _card(gallery: str, label: str, size: int, review: ClassReview | None) -> None:
    add, key = partial(add_files, gallery, given=Caption(label=label)), f"class {gallery} {label_key(label)}"
    with st.container(border=True, key=f"card {key}"):
        about, photos = st.columns((1, 2.6), gap="medium")
        with about:
            st.subheader(plain(label), anchor=False)
            st.caption(plain(_standing(label, size, review)))
            drop_zone("Add photos", key, add)
            with st.container(horizontal=True):
                camera(key, add)
                if size:
                    editor(gallery, label, "class")
        with photos:
            shown = page_of(size, _PHOTOS_PER_CARD, f"page of {key}")
            paging = ItemPaging(label=label, limit=_PHOTOS_PER_CARD, offset=shown.start or 0)
            with st.container(horizontal=True, gap="xsmall"):
                for item in client().items.page(gallery, paging).items:
                    items.tile(gallery, item, "class", captioned=False)


def _standing(label: str, size: int, review: ClassReview | None) -> str:
    if label == NONE_OF_THESE:
        return f"Counter-examples: {size:,}. Add photos of things that are wrongly given a label."
    if not size:
        return "Give it about five photos, from different sides and in different places."
    accuracy = f" Right when left out: {review.accuracy:.0%}." if review and review.accuracy is not None else ""
    return f"Examples: {size:,}.{accuracy} {advice(review) if review else ''}"


def _size(gallery: str, label: str) -> int:
    return client().items.page(gallery, ItemPaging(label=label, limit=1)).total


def _name_class(gallery: str, empty: dict[str, str]) -> None:
    label, st.session_state["new class"] = st.session_state["new class"].strip(), ""
    if label and (label_key(label) in empty or _size(gallery, label)):
        tell(f"There is a class {label} already. Letter case makes no difference.")
    elif label:
        empty[label_key(label)] = label


def _add_folder(gallery: str, files: list[ImageSource]) -> None:
    """A folder with no folders in it is one class."""
    paths = [PurePosixPath(file.name).parts for file in files]
    flat = all(len(parts) == 2 for parts in paths) and not any(file.name.lower().endswith(".csv") for file in files)
    add_files(gallery, files, Caption(label=paths[0][0] if flat else None))
