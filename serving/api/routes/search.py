from fastapi import APIRouter

from curvelens.serving.api.parameters import Serving, Uploaded
from curvelens.serving.api.routing import Route, large_json, only_reads
from curvelens.serving.api.uploads import images_body
from curvelens.serving.galleries.options import ImageSearch, Query
from curvelens.serving.galleries.results import Comparison, Disc, Searches

router = APIRouter(prefix="/v1", tags=["search"], route_class=Route)


@router.post("/galleries/{name}/search", openapi_extra=images_body(ImageSearch))
@only_reads
def search(name: str, service: Serving, upload: Uploaded) -> Searches:
    return service.search.by_images(name, upload.images, upload.options(ImageSearch))


@router.post("/galleries/{name}/query")
@only_reads
@large_json
def query(name: str, body: Query, service: Serving) -> Searches:
    return service.search.by_query(name, body)


@router.get("/galleries/{name}/disc")
def disc(name: str, service: Serving) -> Disc:
    return service.search.disc(name)


@router.post("/galleries/{name}/compare", openapi_extra=images_body())
@only_reads
def compare_in_gallery(name: str, service: Serving, upload: Uploaded) -> Comparison:
    """Say whether two images show one person, by a threshold that is fitted to the gallery's impostor scores."""
    return service.search.compare(upload.images, gallery=name)


@router.post("/models/{model}/compare", openapi_extra=images_body())
@only_reads
def compare(model: str, service: Serving, upload: Uploaded) -> Comparison:
    return service.search.compare(upload.images, model=model)
