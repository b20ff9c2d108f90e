"""The Try tab classifies new photos. It does so again after each edit of the gallery, to show the effect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from curvelens.app.client import NONE_OF_THESE, Addition, Failure, Gallery, ImageCaptions, ImageSource, Labelling
from curvelens.app.tables import labelling_table
from curvelens.app.ui.common import action, client, page_of, plain, remarks, tell
from curvelens.app.ui.galleries import items, stored
from curvelens.app.ui.widgets.forms import EditForm
from curvelens.app.ui.widgets.uploads import Photos, camera, drop_zone

_PER_PAGE, _OFFERED = 12, 4


@dataclass
class _Queries:
    """The photos to classify. `answers` are cached by the gallery's id and revision, since classifying is slow."""

    photos: Photos
    enrolled: dict[int, str] = field(default_factory=dict)
    answers: tuple[tuple[str, int], list[Labelling | Failure]] | None = None


def tab(gallery: Gallery) -> None:
    name, keep = gallery.name, partial(_store_queries, gallery)
    if not gallery.size:
        st.info("Teach it a class first.")
        return
    inputs, settings = st.columns(2, gap="large")
    with inputs:
        drop_zone("One photo, or many", "trial", keep)
        camera("trial", keep)
    with settings:
        form = EditForm(f"strictness of {gallery.id}", {"strictness": gallery.settings.strictness})
        with st.form(form.name, border=False), st.container(horizontal=True, vertical_alignment="center"):
            st.slider("Strictness", 0.0, 1.0, form.shown["strictness"], 0.05, key=form.key("strictness"))
            form.submit_button("Save", partial(stored.configure, gallery))
        st.caption("Higher says “none of these” more readily. At 0 every photo gets a label.")
    queries: _Queries | None = st.session_state.get(f"queries of {gallery.id}")
    if queries is None:
        return
    state = gallery.id, gallery.revision
    if queries.answers is None or queries.answers[0] != state:
        with st.spinner(f"Classifying {len(queries.photos.images):,}…"):
            queries.answers = state, client().classes.classify(name, queries.photos.images).results
    results = queries.answers[1]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        shown = page_of(len(results), _PER_PAGE, f"page of {queries.photos.key}")
        st.download_button(
            "Download CSV", labelling_table(results).to_file(), "labels.csv", "text/csv", on_click="ignore"
        )
    labels = list(stored.label_sizes(name))
    for place in range(len(results))[shown]:
        with st.container(border=True, key=f"answer {place}"):
            for remark in remarks(result := results[place]):
                st.warning(plain(remark))
            if isinstance(result, Labelling):
                _show_result(name, queries, place, result, labels)


def _show_result(gallery: str, queries: _Queries, place: int, result: Labelling, labels: list[str]) -> None:
    photo, verdict, nearest = st.columns((1, 3, 2.2), gap="medium")
    if preview := queries.photos.previews[place]:
        photo.image(preview)
    with verdict:
        st.subheader(plain(result.label or "None of these"), anchor=False)
        scores = ", ".join(f"{each.label} {each.score:.2f}" for each in result.candidates[:3])
        st.caption(plain(f"{result.name}. Scores: {scores or 'none'}."))
        if place in queries.enrolled:
            st.markdown(plain(f"Enrolled as {queries.enrolled[place]}."))
        else:
            offered, key = [each.label for each in result.candidates[:_OFFERED]], f"enrol {queries.photos.key} {place}"
            enrol = partial(_enrol, gallery, queries, place)
            st.pills(
                "Enrol it as",
                [*offered, NONE_OF_THESE],
                format_func=plain,
                wrap=True,
                key=key,
                on_change=enrol,
                args=[key],
            )
            _other_class([label for label in labels if label not in (*offered, NONE_OF_THESE)], f"{key} other", enrol)
    with nearest:
        st.caption("Nearest examples")
        with st.container(horizontal=True, gap="xsmall"):
            for item in result.nearest:
                with st.container(width=104, gap="xxsmall", key=f"item near {place} {item.id}"):
                    items.picture(gallery, item)
                    st.caption(plain(item.label or ""))


def _other_class(labels: list[str], key: str, enrol: Callable[[str], None]) -> None:
    with st.form(f"form {key}", border=False), st.container(horizontal=True):
        st.selectbox(
            "Another class",
            labels,
            None,
            key=key,
            accept_new_options=True,
            label_visibility="collapsed",
            placeholder="Another class, or a new one",
            width=300,
        )
        st.form_submit_button("Enrol", on_click=enrol, args=[key])


def _store_queries(gallery: Gallery, images: list[ImageSource]) -> None:
    st.session_state[f"queries of {gallery.id}"] = _Queries(Photos(images))


@action
def _enrol(gallery: str, queries: _Queries, place: int, key: str) -> None:
    if label := st.session_state[key]:
        (result,) = client().items.add(gallery, [queries.photos.images[place]], ImageCaptions(label=label))
        if isinstance(result, Addition):
            queries.enrolled[place] = result.label or label
            if result.also_labelled:
                tell(f"This photo is also an example of {', '.join(result.also_labelled)}. See Check.")
