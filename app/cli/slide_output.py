"""Printing a diagnosis, and writing its report and overlays."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from curvelens.app.cli.output import print_table, printable
from curvelens.app.cli.slide_folders import OVERLAY_SUFFIX
from curvelens.models.images.decode import decode
from curvelens.models.images.encode import encode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.csv_export import Table
from curvelens.serving.malaria.fields.pages import split_pages
from curvelens.serving.malaria.reports import wording
from curvelens.serving.malaria.reports.pictures import FieldPhoto
from curvelens.serving.malaria.reports.printable import render_report
from curvelens.serving.malaria.reports.tables import cell_table
from curvelens.serving.malaria.results import Diagnosis, FieldReading

_DECODE_SIDE = 1200


def print_diagnosis(diagnosis: Diagnosis) -> None:
    print(f"{printable(diagnosis.details.name)}: {wording.VERDICTS[diagnosis.verdict].upper()}")
    print(diagnosis.explanation)
    print_table(Table((), [("", *line) for line in wording.figures(diagnosis).items()]))
    for result in diagnosis.results:
        for remark in wording.remarks(result):
            print(printable(f"{result.name}: {remark}"))
    print()


def write_report(diagnosis: Diagnosis, files: Sequence[ImageSource], stem: Path) -> None:
    """Write three files, named `stem` with `.html`, `.csv` and `.json` added."""
    photos = split_pages(files)
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.html").write_bytes(render_report(diagnosis, lambda place: _open(photos[place])).encode())
    Path(f"{stem}.csv").write_bytes(cell_table(diagnosis).to_file())
    Path(f"{stem}.json").write_bytes(diagnosis.model_dump_json().encode())


def write_overlays(diagnosis: Diagnosis, files: Sequence[ImageSource], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (photo, result) in enumerate(zip(split_pages(files), diagnosis.results, strict=True), 1):
        if isinstance(result, FieldReading):
            overlay = FieldPhoto(result, _open(photo)).overlay(diagnosis.near_miss_threshold)
            (folder / f"{number:02}-{Path(photo.name).stem}{OVERLAY_SUFFIX}").write_bytes(encode(overlay, "jpeg"))


def _open(photo: ImageSource) -> Image.Image:
    return decode(photo.read(), shorter_side=_DECODE_SIDE, page=photo.page_index).image
