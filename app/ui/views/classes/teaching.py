"""A card for each class."""

from collections import Counter
from functools import partial

import streamlit as st

from curvelens.app.client import (
    NONE_OF_THESE,
    Caption,
    ClassReview,
    Gallery,
    ImageSource,
    LabelPaging,
    label_key,
)
from curvelens.app.tables import advice
from curvelens.app.ui.common import action, client, counted, drop_zone, page_of, plain, tell
from curvelens.app.ui.parts import items, stored
from curvelens.app.ui.parts.adding import add_files
from curvelens.app.ui.parts.camera import camera
from curvelens.app.ui.parts.confirmation import Question, confirmed
from curvelens.app.ui.parts.labels import editor
from curvelens.app.ui.views.classes import unlabelled

_CARDS_PER_PAGE = 6


def tab(gallery: Gallery) -> None:
    name = gallery.name
    # A class exists in the store only through its photos. Until it has one, it lives here.
    empty: dict[str, str] = st.session_state.setdefault(f"empty classes of {gallery.id}", {})
    add = partial(add_files, gallery, given=Caption(), people=False)
    naming, loading = st.columns(2, gap="large")
    with naming:
        with st.form("naming a class", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
            st.text_input("Name a new class", key="new class")
            st.form_submit_button("Add the class", on_click=_name_class, args=[name, empty])
        shown = page_of(
            client().labels.page(name, LabelPaging(limit=1)).total, _CARDS_PER_PAGE, f"page of classes in {name}"
        )
    with loading:
        drop_zone("Or add a folder that holds a folder for each class", "classes", add, folder=True)
        if client().items.attribute_names(name):
            drop_zone("Or a CSV with each class's attributes", "attributes", add)

    reviews = {each.label: each for each in client().classes.review(name).classes}
    sizes = {
        each.label: each.size
        for each in client().labels.page(name, LabelPaging(limit=_CARDS_PER_PAGE, offset=shown.start or 0)).labels
    }
    for key in [key for key, label in empty.items() if stored.size(name, label)]:
        del empty[key]
    unlabelled.card(gallery)
    for label in dict.fromkeys([*reversed(empty.values()), *sizes]):
        if label != NONE_OF_THESE:
            _card(gallery, label, sizes.get(label, 0), reviews.get(label))
    if gallery.size:
        _card(gallery, NONE_OF_THESE, stored.size(name, NONE_OF_THESE), None)


def _card(gallery: Gallery, label: str, size: int, review: ClassReview | None) -> None:
    add, key = partial(_add_photos, gallery, label), f"class {gallery.id} {label_key(label)}"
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
            items.paged_tiles(gallery, label, size, key)


def _standing(label: str, size: int, review: ClassReview | None) -> str:
    if label == NONE_OF_THESE:
        return f"Counter-examples: {size:,}. Add photos of things that are wrongly given a label."
    if not size:
        return "Give it about five photos, from different sides and in different places."
    accuracy = f" Right when left out: {review.accuracy:.0%}." if review and review.accuracy is not None else ""
    return f"Examples: {size:,}.{accuracy} {advice(review) if review else ''}"


@action
def _name_class(gallery: str, empty: dict[str, str]) -> None:
    label, st.session_state["new class"] = st.session_state["new class"].strip(), ""
    if label and (label_key(label) in empty or stored.size(gallery, label)):
        tell(f"There is a class {label} already. Letter case makes no difference.")
    elif label:
        empty[label_key(label)] = label


def _add_photos(gallery: Gallery, label: str, files: list[ImageSource]) -> None:
    if elsewhere := add_files(gallery, files, Caption(label=label), people=False):
        _move_here(gallery, label, list(dict.fromkeys(each.id for each in elsewhere)))


@confirmed
def _move_here(gallery: Gallery, label: str, photos: list[str]) -> Question:
    labels = {photo: client().items.get(gallery.name, photo).label for photo in photos}

    def carry_out() -> str:
        for photo in photos:
            client().items.update(gallery.name, photo, Caption(label=label))
        return f"Moved {counted(len(photos), 'photo')} to “{label}”."

    paragraphs = [
        f"“{gallery.name}” has {len(photos):,} of these photos already, but not under “{label}”.",
        *(
            f"{f'Under “{other}”' if other else 'With no label'}: {counted(count, 'photo')}."
            for other, count in Counter(labels.values()).most_common()
        ),
        f"They will be moved to “{label}”.",
    ]
    return Question("Move them to this class?", paragraphs, "Move", labels, carry_out)
