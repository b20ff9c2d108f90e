"""The Cells page classifies images of single cells, and shows the least confident first."""

from collections import Counter
from html import escape

import streamlit as st

from curvelens.app.client import Classification, Failure, ImageSource, Preview
from curvelens.app.tables import REFUSED, classification_table
from curvelens.app.ui.common import client, page_of, plain
from curvelens.app.ui.widgets.uploads import drop_zone

_BATCH = "classified cells"
_PER_PAGE = 120
_DOUBTFUL = 0.9  # Cells below this confidence are highlighted. A judgement.
_STYLE = """<style>
.cells { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: 1rem; }
.cells figure { margin: 0; padding: .5rem; border: 1px solid #8884; border-radius: .5rem; overflow-wrap: anywhere; }
.cells img { width: 100%; aspect-ratio: 1; object-fit: contain; background: #000; border-radius: .25rem; }
.cells b, .cells em, .cells small { display: block; } .cells small { opacity: .7; } .cells em { font-size: .8rem; }
.cells .parasitized { border: 2px solid #d53c00; } .cells .doubtful { background: #e69f0030; }
</style>"""

Result = Classification | Failure


def classify(model: str, images: list[ImageSource]) -> None:
    """Classify the images, and keep the results in the session for this page to show."""
    labels = client().describe(model).labels
    st.session_state[_BATCH] = labels, client().classify(model, images), client().previews(images)


def page() -> None:
    st.header("Classify single cells")
    names = [model.name for model in client().models().models if model.labels]
    model = st.selectbox("Model", sorted(names, key=lambda name: name != "malaria")) if len(names) > 1 else names[0]
    drop_zone("Drop in images of one cell each", "cells", lambda images: classify(model, images))
    if not (batch := st.session_state.get(_BATCH)):
        return
    labels, results, previews = batch

    with st.container(horizontal=True, vertical_alignment="center"):
        counts = Counter(map(_heading, results))
        st.markdown(plain(", ".join(f"{count:,} {heading}" for heading, count in counts.most_common())))
        table = classification_table(labels, results)
        st.download_button("Download CSV", table.to_file(), "cells.csv", "text/csv", on_click="ignore")
    if counts["refused"]:
        st.info("Photos of whole fields belong on the Smears page.")
    tiles = sorted(zip(results, previews, strict=True), key=lambda pair: _review_order(pair[0]))
    shown = tiles[page_of(len(tiles), _PER_PAGE, "page of cells")]
    st.html(f"{_STYLE}<div class='cells'>{''.join(_tile(*pair) for pair in shown)}</div>")


def _heading(result: Result) -> str:
    return "unreadable" if isinstance(result, Failure) else result.label or "refused"


def _warnings(result: Result) -> list[str]:
    return [] if isinstance(result, Failure) else [warning.message for warning in result.warnings]


def _confidence(result: Result) -> float:
    return 0 if isinstance(result, Failure) else result.confidence or 0


def _review_order(result: Result) -> tuple[bool, float]:
    """Give the sort key: failures, refusals and results with a warning first, then by rising confidence."""
    return bool(_confidence(result)) and not _warnings(result), _confidence(result)


def _tile(result: Result, preview: Preview | Failure) -> str:
    doubtful = (confidence := _confidence(result)) < _DOUBTFUL
    if isinstance(result, Failure):
        detail = result.error.message
    else:
        detail = f"{confidence:.1%}{', doubtful' * doubtful}" if result.label else REFUSED
    picture = f"<img src='{preview.data_url}' alt=''>" if isinstance(preview, Preview) else ""
    looks = f"{'parasitized' * (_heading(result) == 'parasitized')} {'doubtful' * doubtful}"
    warnings = "".join(f"<em>{escape(warning)}</em>" for warning in _warnings(result))
    caption = f"<b>{escape(_heading(result))}</b>{escape(detail)}{warnings}<small>{escape(result.name)}</small>"
    return f"<figure class='{looks}'>{picture}<figcaption>{caption}</figcaption></figure>"
