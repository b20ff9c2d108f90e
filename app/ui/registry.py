"""The registry of pages, in the order of the navigation bar. A new page is a folder and one line in `PAGES`."""

from typing import NamedTuple


class PageEntry(NamedTuple):
    """A registered page. `curvelens.app.ui.<module>.page()` draws it. The home page has no `url_path`."""

    title: str
    url_path: str | None
    module: str
    medical_disclaimer: bool = False


PAGES = (
    PageEntry("Smears", None, "malaria.smears", medical_disclaimer=True),
    PageEntry("Cells", "cells", "malaria.cells", medical_disclaimer=True),
    PageEntry("Labs", "labs", "malaria.labs", medical_disclaimer=True),
    PageEntry("People", "people", "people.page"),
    PageEntry("Classes", "classes", "classes.page"),
    PageEntry("Models", "models", "models.page", medical_disclaimer=True),
)
