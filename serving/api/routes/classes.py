from fastapi import APIRouter

from curvelens.serving.api.parameters import Serving, Uploaded
from curvelens.serving.api.routing import Route, large_json, only_reads
from curvelens.serving.api.uploads import images_body
from curvelens.serving.galleries.options import ClassifyOptions, Descriptions, VectorsToClassify
from curvelens.serving.galleries.results import Additions, FieldValues, Labellings, Review

router = APIRouter(prefix="/v1/galleries/{name}", tags=["classes"], route_class=Route)


@router.post("/classify", openapi_extra=images_body(ClassifyOptions))
@only_reads
def classify_images(name: str, service: Serving, upload: Uploaded) -> Labellings:
    """`label` is null for "none of these". The candidates are given either way, best first."""
    return service.classes.classify(name, upload.images, upload.options(ClassifyOptions))


@router.post("/classify/vectors")
@only_reads
@large_json
def classify_vectors(name: str, body: VectorsToClassify, service: Serving) -> Labellings:
    return service.classes.classify_vectors(name, body)


@router.get("/review")
def review(name: str, service: Serving) -> Review:
    return service.classes.review(name)


@router.get("/attributes")
def attribute_names(name: str, service: Serving) -> FieldValues:
    """List the attributes that the gallery's model knows."""
    return FieldValues(values=service.items.attribute_names(name))


@router.post("/attributes")
def describe_classes(name: str, body: Descriptions, service: Serving) -> Additions:
    """Add zero-shot classes, which have attributes and no photos."""
    return Additions(results=[*service.items.add_descriptions(name, body.classes)])
