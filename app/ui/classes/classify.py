"""The Try tab classifies new photos, again after each change to the gallery, so that a correction shows at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from curvelens.app.client import (
    NONE_OF_THESE,
    Addition,
    Failure,
    Gallery,
    ImageCaptions,
    ImageSource,
    Labelling,
    LabelPaging,
    Preview,
)
from curvelens.app.tables import labelling_table
from curvelens.app.ui.common import action, client, page_of, plain, remarks, tell
from curvelens.app.ui.galleries import items, stored
from curvelens.app.ui.widgets.forms import EditForm
from curvelens.app.ui.widgets.uploads import Photos, camera, drop_zone

_PER_PAGE, _OFFERED = 12, 4


@dataclass
class _Trial:
    """The photos being tried. `answers` are cached by the gallery's id and revision, since classifying is slow."""

    photos: Photos
    enrolled: dict[int, str] = field(default_factory=dict)
    answers: tuple[tuple[str, int], list[Labelling | Failure]] | None = None


def tab(gallery: Gallery) -> None:
    name, keep = gallery.name, partial(_keep, gallery)
    if not gallery.size:
        st.info("Teach it a class first.")
        return
    asking, setting = st.columns(2, gap="large")
    with asking:
        drop_zone("One photo, or many", "trial", keep)
        camera("trial", keep)
    with setting:
        form = EditForm(f"strictness of {gallery.id}", {"strictness": gallery.settings.strictness})
        with st.form(form.name, border=False), st.container(horizontal=True, vertical_alignment="center"):
            st.slider("Strictness", 0.0, 1.0, form.shown["strictness"], 0.05, key=form.key("strictness"))
            form.submit_button("Save", partial(stored.configure, gallery))
        st.caption("Higher says “none of these” more readily. At 0 every photo gets a label.")
    trial: _Trial | None = st.session_state.get(f"trial of {gallery.id}")
    if trial is None:
        return
    state = gallery.id, gallery.revision
    if trial.answers is None or trial.answers[0] != state:
        with st.spinner(f"Classifying {len(trial.photos.images):,}…"):
            trial.answers = state, client().classes.classify(name, trial.photos.images).results
    results = trial.answers[1]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        shown = page_of(len(results), _PER_PAGE, f"page of {trial.photos.key}")
        st.download_button(
            "Download CSV", labelling_table(results).to_file(), "labels.csv", "text/csv", on_click="ignore"
        )
    labels = [each.label for each in client().labels.page(name, LabelPaging(limit=1000)).labels]
    for place in range(len(results))[shown]:
        with st.container(border=True, key=f"answer {place}"):
            for remark in remarks(result := results[place]):
                st.warning(plain(remark))
            if isinstance(result, Labelling):
                _answer(name, trial, place, result, labels)


def _answer(gallery: str, trial: _Trial, place: int, result: Labelling, labels: list[str]) -> None:
    photo, verdict, nearest = st.columns((1, 3, 2.2), gap="medium")
    if isinstance(preview := trial.photos.previews[place], Preview):
        photo.image(preview.data_url)
    with verdict:
        st.subheader(plain(result.label or "None of these"), anchor=False)
        scores = ", ".join(f"{each.label} {each.score:.2f}" for each in result.candidates[:3])
        st.caption(plain(f"{result.name}. Scores: {scores or 'none'}."))
        if place in trial.enrolled:
            st.markdown(plain(f"Enrolled as {trial.enrolled[place]}."))
        else:
            offered, key = [each.label for each in result.candidates[:_OFFERED]], f"enrol {trial.photos.key} {place}"
            enrol = partial(_enrol, gallery, trial, place)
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


def _keep(gallery: Gallery, images: list[ImageSource]) -> None:
    st.session_state[f"trial of {gallery.id}"] = _Trial(Photos(images))


@action
def _enrol(gallery: str, trial: _Trial, place: int, key: str) -> None:
    if label := st.session_state[key]:
        (result,) = client().items.add(gallery, [trial.photos.images[place]], ImageCaptions(label=label))
        if isinstance(result, Addition):
            trial.enrolled[place] = result.label or label
            if result.also_labelled:
                tell(f"This photo is also an example of {', '.join(result.also_labelled)}. See Check.")
