"""The Models page shows each model's card: what it is, its limits, its training data and its metrics."""

import streamlit as st

from curvelens.app.client import ModelInfo
from curvelens.app.ui.common import client, plain


def page() -> None:
    st.header("Models")
    listing = client().models()
    for failure in listing.unusable:
        st.error(plain(failure.error.message))
    for model in listing.models:
        with st.container(border=True):
            _card(model)


def _card(model: ModelInfo) -> None:
    st.subheader(plain(model.name), anchor=False)
    st.markdown(plain(model.card.summary))
    facts = {
        "Labels": ", ".join(model.labels),
        "Geometry": f"{model.space}, {model.kernel} kernel",
        "Input": "{} × {} pixels".format(*model.input_size),
        "Runs as": model.provider and f"{model.precision} on {model.provider}",
        "Hash": model.hash,
    }
    st.markdown("  \n".join(f"**{name}:** {plain(fact)}" for name, fact in facts.items() if fact))
    _bullets("Limits", list(model.card.limits))
    _bullets("Trained on", [f"{data.name}. {data.credit} {data.terms}" for data in model.card.training_data])
    for data, metrics in model.figures.items():
        intervals = (f" (95% interval {each.low:.2%} to {each.high:.2%})" if each.high else "" for each in metrics)
        lines = [f"{each.name}: {each.value:.2%}{interval}" for each, interval in zip(metrics, intervals, strict=True)]
        _bullets(f"On {data}", lines)


def _bullets(title: str, lines: list[str]) -> None:
    if lines:
        st.markdown("\n- ".join([f"**{plain(title)}**", *map(plain, lines)]))
