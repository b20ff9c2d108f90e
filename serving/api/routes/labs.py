from http import HTTPStatus

from fastapi import APIRouter

from curvelens.serving.api.parameters import Serving
from curvelens.serving.api.routing import Route
from curvelens.serving.malaria.labs.results import Lab, LabList, LabSlides

router = APIRouter(prefix="/v1/labs", tags=["labs"], route_class=Route)


@router.get("")
def list_labs(service: Serving) -> LabList:
    return LabList(labs=service.labs.all())


@router.put("/{name:path}")
def fit_lab(name: str, body: LabSlides, service: Serving) -> Lab:
    """Fit a lab to stored slides: reviewed ones of either verdict, and any that are known to be negative."""
    return service.labs.fit(name, body.slides, replace=body.replace)


@router.delete("/{name:path}", status_code=HTTPStatus.NO_CONTENT)
def remove_lab(name: str, service: Serving) -> None:
    service.labs.remove(name)
