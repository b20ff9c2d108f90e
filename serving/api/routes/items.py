from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from curvelens.models.validation import checked
from curvelens.serving.api.parameters import Serving, Uploaded
from curvelens.serving.api.routes.jobs import BULK_IMAGES, MAY_START_JOB, accepted, is_bulk, prefers_async
from curvelens.serving.api.routing import Route, large_json
from curvelens.serving.api.uploads import images_body, query_parameters
from curvelens.serving.galleries import options
from curvelens.serving.galleries.results import Additions, Affected, FieldValues, Item, ItemPage, LabelPage, WholeItem
from curvelens.serving.jobs import kinds

router = APIRouter(prefix="/v1/galleries/{name}", tags=["gallery items"], route_class=Route)


@router.post(
    "/items", response_model=Additions, responses=MAY_START_JOB, openapi_extra=images_body(options.ImageCaptions)
)
def add_images(name: str, request: Request, service: Serving, upload: Uploaded) -> Additions | Response:
    """The same image with the same label and metadata is stored only once."""
    captions = upload.options(options.ImageCaptions)
    if prefers_async(request):
        return accepted(service.jobs.add_images(name, upload.images, captions))
    if is_bulk(upload.images, BULK_IMAGES):
        return service.jobs.run(kinds.add_images, captions, upload.images, gallery=name)
    return Additions(results=service.items.add(name, upload.images, captions))


@router.post("/vectors")
@large_json
def add_vectors(name: str, body: options.VectorItems, service: Serving) -> Additions:
    return Additions(results=[*service.items.add_vectors(name, body.items)])


@router.get("/items", openapi_extra=query_parameters(options.ItemPaging))
def list_items(name: str, request: Request, service: Serving) -> ItemPage:
    return service.items.page(name, checked(options.ItemPaging, request.query_params))


@router.post("/items/delete")
def delete_items(name: str, body: options.ItemIds, service: Serving) -> Affected:
    return Affected(items=service.items.delete(name, body.items))


@router.get("/items/{item}")
def get_item(name: str, item: str, service: Serving) -> WholeItem:
    return service.items.get(name, item)


@router.patch("/items/{item}")
def update_item(name: str, item: str, caption: options.Caption, service: Serving) -> Item:
    """What is left out stays as it is. `metadata` replaces the old as a whole."""
    return service.items.update(name, item, caption)


@router.delete("/items/{item}", status_code=HTTPStatus.NO_CONTENT)
def delete_item(name: str, item: str, service: Serving) -> None:
    service.items.delete(name, [item])


@router.get("/items/{item}/thumbnail.jpg", response_class=Response)
def thumbnail(name: str, item: str, service: Serving) -> Response:
    return Response(service.items.thumbnail(name, item), media_type="image/jpeg")


@router.get("/items/{item}/original", response_class=Response)
def original(name: str, item: str, service: Serving) -> Response:
    """Download the item's file as it was added."""
    return Response(service.items.original(name, item), media_type="application/octet-stream")


@router.get("/values")
def list_values(name: str, field: str, service: Serving) -> FieldValues:
    """List up to 1,000 distinct values of a metadata field."""
    return FieldValues(values=service.items.values(name, field))


@router.get("/labels")
def list_labels(name: str, paging: Annotated[options.LabelPaging, Query()], service: Serving) -> LabelPage:
    return service.labels.page(name, paging)


@router.post("/labels/merge")
def merge_labels(name: str, merger: options.Merger, service: Serving) -> Affected:
    return Affected(items=service.labels.merge(name, merger))


@router.delete("/labels")
def delete_label(name: str, label: str, service: Serving) -> Affected:
    """Erase every item of the label, with its image and its vector."""
    return Affected(items=service.labels.delete(name, label))
