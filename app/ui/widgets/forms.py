"""Forms that edit what is stored. They write only when submitted, and only what the user changed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import streamlit as st

from curvelens.app.ui.common import action


@dataclass(frozen=True)
class EditForm:
    """A form that shows a record's stored values, `shown`. Its `name` includes the record's id.

    Each widget inside `st.form(form.name)` takes `form.shown[field]` as its value, and `form.key(field)` as its key.
    """

    name: str
    shown: Mapping[str, Any]

    def key(self, field: str) -> str:
        # The key includes the stored value. If someone else changes that value, Streamlit makes a new widget, so the
        # stale value is not mistaken for an edit.
        return f"{self.name} {field} {self.shown[field]!r}"

    def submit_button(self, label: str, save: Callable[[dict[str, Any]], object]) -> None:
        """Show a button that calls `save` with the fields that the user changed, if there are any."""

        @action
        def submit() -> None:
            entered = {field: st.session_state.get(self.key(field), value) for field, value in self.shown.items()}
            if changes := {field: value for field, value in entered.items() if value != self.shown[field]}:
                save(changes)

        st.form_submit_button(label, type="primary", on_click=submit)
