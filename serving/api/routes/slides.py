from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from curvelens.serving.api.parameters import Serving, Uploaded
from curvelens.serving.api.routes.jobs import BULK_PHOTOS, MAY_START_JOB, accepted, is_bulk, prefers_async
from curvelens.serving.api.routing import Route
from curvelens.serving.api.uploads import images_body
from curvelens.serving.jobs import kinds
from curvelens.serving.malaria.results import SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.results import CellDecision, SheetDecision, Slide, SlideList

router = APIRouter(prefix="/v1/slides", tags=["slides"], route_class=Route)


@router.post(
    "",
    status_code=HTTPStatus.CREATED,
    response_model=Slide,
    responses=MAY_START_JOB,
    openapi_extra=images_body(SmearOptions),
)
def create_slide(request: Request, service: Serving, upload: Uploaded) -> Slide | Response:
    options = upload.options(SmearOptions)
    if prefers_async(request):
        return accepted(service.jobs.create_slide(upload.images, options))
    if is_bulk(upload.images, BULK_PHOTOS):
        return service.jobs.run(kinds.create_slide, options, upload.images)
    return service.slides.create(upload.images, options)


@router.get("")
def find_slides(
    service: Serving,
    search: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> SlideList:
    return service.slides.find(search, limit=limit, offset=offset)


@router.post("/example", status_code=HTTPStatus.CREATED)
def create_example_slide(service: Serving) -> Slide:
    """Generate a synthetic slide, and store it."""
    return service.slides.create_example()


@router.get("/corrections.zip", response_class=Response)
def corrections(service: Serving) -> Response:
    """Download the cells that reviewers decided, with a folder for each class."""
    return Response(service.slide_files.corrections(), media_type="application/zip")


@router.get("/{slide}")
def get_slide(slide: str, service: Serving) -> Slide:
    return service.slides.get(slide)


@router.patch("/{slide}")
def update_slide(slide: str, details: SlideDetails, service: Serving) -> Slide:
    return service.slides.update(slide, details)


@router.delete("/{slide}", status_code=HTTPStatus.NO_CONTENT)
def delete_slide(slide: str, service: Serving) -> None:
    service.slides.delete(slide)


@router.get("/{slide}/report.html", response_class=HTMLResponse)
def report(slide: str, service: Serving) -> str:
    return service.slide_files.report(slide)


@router.get("/{slide}/cells.csv", response_class=Response)
def cell_table(slide: str, service: Serving) -> Response:
    return Response(service.slide_files.cell_table(slide), media_type="text/csv")


@router.post("/{slide}/fields", response_model=Slide, responses=MAY_START_JOB, openapi_extra=images_body())
def add_fields(slide: str, request: Request, service: Serving, upload: Uploaded) -> Slide | Response:
    if prefers_async(request):
        return accepted(service.jobs.add_fields(slide, upload.images))
    if is_bulk(upload.images, BULK_PHOTOS):
        return service.jobs.run(kinds.add_fields, None, upload.images, slide=slide)
    return service.slides.add_fields(slide, upload.images)


@router.delete("/{slide}/fields/{field}")
def remove_field(slide: str, field: str, service: Serving) -> Slide:
    return service.slides.remove_field(slide, field)


@router.get("/{slide}/fields/{field}/overlay.jpg", response_class=Response)
def overlay(slide: str, field: str, service: Serving) -> Response:
    return Response(service.slide_files.overlay(slide, field), media_type="image/jpeg")


@router.put("/{slide}/fields/{field}/cells/{cell}")
def decide(slide: str, field: str, cell: int, body: CellDecision, service: Serving) -> Slide:
    """`cell` is an index into the field's `cells`, from 0."""
    return service.slides.decide(slide, field, cell, body.decision)


@router.post("/{slide}/decisions")
def decide_sheet(slide: str, body: SheetDecision, service: Serving) -> Slide:
    """Decide the cells of a review sheet at once. `healthy` says that none of them is a parasite."""
    return service.slides.decide_sheet(slide, body.cells, body.decision)


@router.get("/{slide}/fields/{field}/cells/{cell}/close-up.jpg", response_class=Response)
def close_up(slide: str, field: str, cell: int, service: Serving) -> Response:
    return Response(service.slide_files.close_up(slide, field, cell), media_type="image/jpeg")
