"""The Search tab queries a gallery with uploaded photos, or with one of its own items."""

from functools import partial
from typing import Any

import streamlit as st

from curvelens.app.client import Gallery, Hits, ImageSearch, ImageSource, Query
from curvelens.app.tables import hit_table, verdict
from curvelens.app.ui.common import client, plain, remarks
from curvelens.app.ui.galleries import disc, items
from curvelens.app.ui.widgets.scripts import crop_box
from curvelens.app.ui.widgets.uploads import Photos, drop_zone

_CROPPER_SIDE = 1200


def tab_key(gallery: str) -> str:
    return f"tab of {gallery}"


def search_with(gallery: str, item: str) -> None:
    st.session_state[_query_key(gallery)], st.session_state[tab_key(gallery)] = item, "Search"


def tab(gallery: Gallery) -> None:
    inputs, outputs = st.columns((1, 2), gap="large")
    query: Photos | str | None = st.session_state.get(_query_key(gallery.name))
    with inputs:
        drop_zone("A photo of the person, or several", "query", partial(_keep_photos, gallery.name))
        crop = _show_photos(query) if isinstance(query, Photos) else None
        if isinstance(query, str):
            st.session_state[_query_key(gallery.name)] = None  # So an erased item's error is shown only once.
            items.picture(gallery.name, client().items.get(gallery.name, query), 96)
            st.session_state[_query_key(gallery.name)] = query
    with outputs:
        options = _options(gallery)
        if query is None:
            return
        if isinstance(query, str):
            results = client().search.by_query(gallery.name, Query(items=[query], **options)).results
        else:
            chosen = ImageSearch(combine=True, crop=crop, **options)
            results = client().search.by_images(gallery.name, query.images, chosen).results
        for result in results:
            if isinstance(result, Hits):
                _show_hits(gallery, result)
            else:
                st.warning(plain(remarks(result)[0]))
    if isinstance(found := results[0], Hits) and found.hits:
        with inputs:
            _show_disc(found)


def _query_key(gallery: str) -> str:
    return f"query in {gallery}"


def _keep_photos(gallery: str, images: list[ImageSource]) -> None:
    st.session_state[_query_key(gallery)] = Photos(images, _CROPPER_SIDE) if len(images) == 1 else Photos(images)


def _show_photos(photos: Photos) -> list[float] | None:
    shown = list(filter(None, photos.previews))
    if len(photos.images) == len(shown) == 1:
        box = crop_box(shown[0], f"crop-{photos.key}")
        st.caption("If the photo shows more than the person, drag a box from head to foot.")
        return box
    if shown:
        st.image(shown)
    return None


def _options(gallery: Gallery) -> dict[str, Any]:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        known = client().items.values(gallery.name, "camera")
        cameras = st.multiselect("Cameras", known, placeholder="All", disabled=not known, width=170)
        times = {
            bound: st.datetime_input(title, None, width=200) for bound, title in (("$gte", "From"), ("$lte", "Until"))
        }
        k = st.selectbox("Hits", (12, 24, 48, 96), width=90)
        group = st.toggle("One for each person")
    where = {
        "camera": {"$in": cameras} if cameras else None,
        "time": {bound: time.isoformat() for bound, time in times.items() if time},
    }
    return {"k": k, "group": group, "disc": True, "filter": {field: test for field, test in where.items() if test}}


def _show_hits(gallery: Gallery, found: Hits) -> None:
    for notice in found.warnings:  # The warnings of a combined search already name their images.
        st.warning(plain(notice.message))
    text = plain(verdict(found.model_copy(update={"warnings": []})))
    (st.success if found.found else st.info)(text + " These come nearest." * (bool(found.hits) and not found.found))
    with st.container(horizontal=True, gap="xsmall"):
        for hit in found.hits:
            heading = f"{hit.score:.3f}" + " :blue-badge[match]" * hit.match
            items.tile(gallery, hit, "hit", heading=heading, on_search=partial(search_with, gallery.name))
    if found.hits:
        st.download_button("Download CSV", hit_table([found]).to_file(), "hits.csv", "text/csv", on_click="ignore")


def _show_disc(found: Hits) -> None:
    kinds = {each.id: "match" if each.match else "other hit" for hit in found.hits for each in (hit, *hit.others)}
    colours = {"gallery": disc.GREY, "match": disc.COLOURS[0], "other hit": disc.COLOURS[1], "query": disc.COLOURS[5]}
    if found.disc:
        disc.show_disc(found.disc, lambda spot: kinds.get(spot.id, "gallery"), colours, centre="query")
        st.caption("The Poincaré disc around the query. Nearer the centre scores higher; inside the dashes is a match.")
