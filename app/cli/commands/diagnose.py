import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from curvelens.app.cli.backend import ConnectedOnDevice, choose_model
from curvelens.app.cli.options import AsCsv, AsJson
from curvelens.app.cli.output import check_some_were_read, progress
from curvelens.app.cli.slide_folders import find_slides
from curvelens.models.errors import InputError


def diagnose(
    backend: ConnectedOnDevice,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="One slide's photos, or a folder of slides.")],
    report: Annotated[Path | None, Option(help="Write each slide's HTML, CSV and JSON into this folder.")] = None,
    overlays: Annotated[Path | None, Option(help="Write each field, with its cells ringed, into this folder.")] = None,
    keep: Annotated[bool, Option("--keep", help="Store the slides, to review them on the page.")] = False,
    name: Annotated[str | None, Option(help="The slide's name. [default: its folder's]")] = None,
    patient: str = "",
    red_cell_count: Annotated[float | None, Option(help="Millions per µL, for parasites per µL.")] = None,
    haematocrit: Annotated[float | None, Option(help="Percent, if there is no red-cell count.")] = None,
    lab: Annotated[str | None, Option(help="Use this lab's own fit and error rates.")] = None,
    species: Annotated[str | None, Option(help="As you identified it, such as falciparum, vivax or mixed.")] = None,
    model: str = "malaria",
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Read thin blood smears. Each folder of photos is one slide."""
    from curvelens.app.cli.slide_output import print_diagnosis, write_overlays, write_report
    from curvelens.models.validation import checked
    from curvelens.serving.malaria.reports.tables import slide_table
    from curvelens.serving.malaria.reports.wording import DISCLAIMER
    from curvelens.serving.malaria.results import Diagnosis, SmearOptions

    found, diagnoses = find_slides(paths), list[Diagnosis]()
    slides = found.photos
    if len(slides) > 1 and (name or patient or species or red_cell_count or haematocrit):
        raise InputError(
            f"These photos are of {len(slides)} slides. A name, patient, species or blood count belongs to one."
        )
    given = {"patient": patient, "lab": lab, "red_cell_count": red_cell_count, "haematocrit": haematocrit}
    with progress() as tell:
        given |= {"species": species, "model": choose_model(backend, model)}
        for folder, photos in slides.items():
            tell("Slides", len(diagnoses), len(slides))
            options = checked(SmearOptions, {**given, "name": name or folder[-200:]})
            diagnoses.append(backend.slides.create(photos, options) if keep else backend.diagnose(photos, options))
            if report:
                write_report(diagnoses[-1], photos, report / folder)
            if overlays:
                write_overlays(diagnoses[-1], photos, overlays / folder)

    if as_json:
        objects = ",".join(diagnosis.model_dump_json() for diagnosis in diagnoses)
        print(objects if found.is_one_slide else f"[{objects}]")
    elif as_csv:
        sys.stdout.buffer.write(slide_table(diagnoses).to_csv().encode())
    else:
        for diagnosis in diagnoses:
            print_diagnosis(diagnosis)
        print(DISCLAIMER)
    check_some_were_read([result for diagnosis in diagnoses for result in diagnosis.results])
