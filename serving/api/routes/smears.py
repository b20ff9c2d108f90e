from fastapi import APIRouter

from curvelens.serving.api.parameters import Serving, Uploaded
from curvelens.serving.api.routing import Route, only_reads
from curvelens.serving.api.uploads import images_body
from curvelens.serving.malaria.results import Diagnosis, SmearOptions

router = APIRouter(prefix="/v1/smears", tags=["smears"], route_class=Route)


@router.post("", openapi_extra=images_body(SmearOptions))
@only_reads
def diagnose(service: Serving, upload: Uploaded) -> Diagnosis:
    """Read the fields of one slide. Nothing is stored: to review a slide, create it under `/v1/slides`."""
    return service.diagnose(upload.images, upload.options(SmearOptions))
