"""The registry of pages, in the order of the navigation bar. A new page is a folder and one line in `PAGES`."""

from typing import NamedTuple


class Page(NamedTuple):
    """`module` lies under `curvelens.app.ui`, and its `page()` draws the page. The home page has no `url_path`."""

    title: str
    url_path: str | None
    module: str
    medical_disclaimer: bool = False


PAGES = (
    Page("Smears", None, "malaria.smears", medical_disclaimer=True),
    Page("Cells", "cells", "malaria.cells", medical_disclaimer=True),
    Page("Labs", "labs", "malaria.labs", medical_disclaimer=True),
    Page("People", "people", "people.page"),
    Page("Classes", "classes", "classes.page"),
    Page("Models", "models", "models.page", medical_disclaimer=True),
)
