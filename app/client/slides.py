"""The client's calls on stored slides and labs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from curvelens.app.client.connection import Connection, Image, as_sources, given
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.models.validation import checked
from curvelens.serving import contract
from curvelens.serving.malaria.labs.results import Lab, LabList, LabSlides
from curvelens.serving.malaria.results import Decision, SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.results import CellAddress, SheetDecision, Slide, SlideList


@dataclass(frozen=True)
class Slides(contract.Slides):
    _connection: Connection

    def create(
        self, images: Iterable[Image], options: SmearOptions | None = None, report: ProgressCallback = no_progress
    ) -> Slide:
        report("Reading on the server", 0, 1)
        return self._connection.upload(Slide, "slides", images=as_sources(images), data=given(options))

    def create_example(self) -> Slide:
        return self._slide("POST", "example")

    def get(self, slide: str) -> Slide:
        return self._slide("GET", slide)

    def find(self, search: str = "", *, limit: int = 100, offset: int = 0) -> SlideList:
        query = {"search": search, "limit": limit, "offset": offset}
        return self._connection.ask(SlideList, "GET", "slides", params=query)

    def update(self, slide: str, details: SlideDetails) -> Slide:
        return self._slide("PATCH", slide, json=details.model_dump(exclude_unset=True))

    def delete(self, slide: str) -> None:
        self._connection.request("DELETE", "slides", slide)

    def add_fields(self, slide: str, images: Iterable[Image], report: ProgressCallback = no_progress) -> Slide:
        report("Reading on the server", 0, 1)
        return self._connection.upload(Slide, "slides", slide, "fields", images=as_sources(images))

    def remove_field(self, slide: str, field: str) -> Slide:
        return self._slide("DELETE", slide, "fields", field)

    def decide(self, slide: str, field: str, cell: int, decision: Decision | None) -> Slide:
        return self._slide("PUT", slide, "fields", field, "cells", cell, json={"decision": decision})

    def decide_sheet(self, slide: str, cells: Sequence[CellAddress], decision: Decision) -> Slide:
        body = checked(SheetDecision, {"cells": cells, "decision": decision})
        return self._slide("POST", slide, "decisions", json=body.model_dump())

    def _slide(self, method: str, *path: object, json: Any = None) -> Slide:
        return self._connection.ask(Slide, method, "slides", *path, json=json)


@dataclass(frozen=True)
class SlideFiles(contract.SlideFiles):
    _connection: Connection

    def overlay(self, slide: str, field: str) -> bytes:
        return self._get(slide, "fields", field, "overlay.jpg")

    def close_up(self, slide: str, field: str, cell: int) -> bytes:
        return self._get(slide, "fields", field, "cells", cell, "close-up.jpg")

    def report(self, slide: str) -> str:
        return self._get(slide, "report.html").decode()

    def cell_table(self, slide: str) -> bytes:
        return self._get(slide, "cells.csv")

    def corrections(self) -> bytes:
        return self._get("corrections.zip")

    def _get(self, *path: object) -> bytes:
        return self._connection.request("GET", "slides", *path).content


@dataclass(frozen=True)
class Labs(contract.Labs):
    _connection: Connection

    def fit(self, name: str, slides: Sequence[str], *, replace: bool = False) -> Lab:
        body = checked(LabSlides, {"slides": list(slides), "replace": replace}).model_dump(exclude_defaults=True)
        return self._connection.ask(Lab, "PUT", "labs", name, json=body)

    def all(self) -> list[Lab]:
        return self._connection.ask(LabList, "GET", "labs").labs

    def remove(self, name: str) -> None:
        self._connection.request("DELETE", "labs", name)
