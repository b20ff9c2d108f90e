"""The Teach tab has a card for each class, on which its examples are added and edited."""

from collections import Counter
from contextlib import AbstractContextManager
from functools import partial

import streamlit as st

from curvelens.app.client import NONE_OF_THESE, Caption, ClassReview, Gallery, ImageSource, label_key
from curvelens.app.splitting import parts
from curvelens.app.tables import advice
from curvelens.app.ui.common import action, client, counted, page_of, plain, tell
from curvelens.app.ui.galleries import items, stored
from curvelens.app.ui.galleries.adding import add_files
from curvelens.app.ui.galleries.labels import editor
from curvelens.app.ui.widgets.confirmation import Change, Question, confirmed
from curvelens.app.ui.widgets.uploads import camera, drop_zone

_CARDS_PER_PAGE = 6


def tab(gallery: Gallery) -> None:
    name = gallery.name
    # A class exists in the store only through its photos. Until it has one, its name is kept in the session.
    empty: dict[str, str] = st.session_state.setdefault(f"empty classes of {gallery.id}", {})
    add = partial(add_files, gallery, given=Caption(), people=False)
    naming, loading = st.columns(2, gap="large")
    with naming:
        with st.form("naming a class", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
            st.text_input("Name a new class", key="new class")
            st.form_submit_button("Add the class", on_click=_name_class, args=[name, empty])
        shown = page_of(stored.label_count(name), _CARDS_PER_PAGE, f"page of classes in {name}")
    with loading:
        drop_zone("Or add a folder that holds a folder for each class", "classes", add, folder=True)
        if client().items.attribute_names(name):
            drop_zone("Or a CSV with each class's attributes", "attributes", add)

    reviews = {each.label: each for each in client().classes.review(name).classes}
    sizes = stored.label_sizes(name, _CARDS_PER_PAGE, shown.start)
    for key in [key for key, label in empty.items() if stored.size(name, label)]:
        del empty[key]
    if unlabelled := stored.size(name, None):
        caption = f"Photos with no label: {unlabelled:,}. They teach nothing. Give each a class under Edit."
        with _card(gallery, None, unlabelled, caption, f"unlabelled {gallery.id}"):
            st.button("Erase them all", f"erase unlabelled {gallery.id}", on_click=_erase_unlabelled, args=[gallery])
    for label in dict.fromkeys([*reversed(empty.values()), *sizes]):
        if label != NONE_OF_THESE:
            _class_card(gallery, label, sizes.get(label, 0), reviews.get(label))
    if gallery.size:
        _class_card(gallery, NONE_OF_THESE, stored.size(name, NONE_OF_THESE), None)


def _card(gallery: Gallery, label: str | None, size: int, caption: str, key: str) -> AbstractContextManager[None]:
    """Draw a label's card with its photos, and return the column in which its controls go."""
    about, photos = st.container(border=True, key=f"card {key}").columns((1, 2.6), gap="medium")
    about.subheader(plain(label or "In no class"), anchor=False)
    about.caption(plain(caption))
    with photos:
        items.paged_tiles(gallery, label, size, key)
    return about


def _class_card(gallery: Gallery, label: str, size: int, review: ClassReview | None) -> None:
    add, key = partial(_add_photos, gallery, label), f"class {gallery.id} {label_key(label)}"
    with _card(gallery, label, size, _summary(label, size, review), key):
        drop_zone("Add photos", key, add)
        with st.container(horizontal=True):
            camera(key, add)
            if size:
                editor(gallery, label, "class")


def _summary(label: str, size: int, review: ClassReview | None) -> str:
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
def _move_here(gallery: Gallery, label: str, photos: list[str]) -> Change:
    labels = {photo: client().items.get(gallery.name, photo).label for photo in photos}
    paragraphs = [
        f"“{gallery.name}” has {len(photos):,} of these photos already, but not under “{label}”.",
        *(
            f"{f'Under “{other}”' if other else 'With no label'}: {counted(count, 'photo')}."
            for other, count in Counter(labels.values()).most_common()
        ),
        f"They will be moved to “{label}”.",
    ]
    yield Question("Move them to this class?", paragraphs, "Move", labels)
    for photo in photos:
        client().items.update(gallery.name, photo, Caption(label=label))
    tell(f"Moved {counted(len(photos), 'photo')} to “{label}”.")


@confirmed
def _erase_unlabelled(gallery: Gallery) -> Change:
    photos = [item.id for item in stored.every_item(stored.gallery(gallery).name, [None])]
    held = f"{counted(len(photos), 'item')} with no label"
    yield Question("Erase the photos in no class?", [f"{held} will be erased from “{gallery.name}”."], "Erase", photos)
    for part in parts(photos):
        client().items.delete(gallery.name, photos[part])
    st.cache_data.clear()
    tell(f"Erased {held}.")
