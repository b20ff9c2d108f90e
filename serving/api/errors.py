"""Every failed request is answered with `{"error": {"code", "message"}}`."""

import errno
import logging
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from curvelens.models import errors
from curvelens.models.validation import describe
from curvelens.serving.results import Notice

EXPECTED = (errors.CurvelensError, HTTPException, RequestValidationError, ClientDisconnect, OSError)

_STATUSES: dict[type, HTTPStatus] = {
    errors.LimitError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    errors.InputError: HTTPStatus.UNPROCESSABLE_ENTITY,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.ConflictError: HTTPStatus.CONFLICT,
    errors.CurvelensError: HTTPStatus.SERVICE_UNAVAILABLE,
}

logger = logging.getLogger(__name__)


class ErrorBody(BaseModel):
    error: Notice


def error_response(status: int, code: str, message: str) -> Response:
    return JSONResponse(ErrorBody(error=Notice(code=code, message=message)).model_dump(), status)


async def answer_error(_: Request, error: Exception) -> Response:
    match error:
        case errors.CurvelensError():
            status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
            response = error_response(status, error.code, error.message)
            if isinstance(error, errors.BusyError):
                response.headers["Retry-After"] = "1"
            return response
        case RequestValidationError():
            return error_response(HTTPStatus.UNPROCESSABLE_ENTITY, errors.InputError.code, describe(error.errors()))
        case HTTPException():
            return error_response(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            message = "The server's disk is full. Nothing was changed."
            return error_response(HTTPStatus.SERVICE_UNAVAILABLE, errors.StoreError.code, message)
        case OSError():
            logger.error("A request failed.", exc_info=error)
        case ClientDisconnect():
            return error_response(HTTPStatus.BAD_REQUEST, errors.InputError.code, "The request was cut off.")
    return error_response(HTTPStatus.INTERNAL_SERVER_ERROR, "internal_error", "The server failed. Its log says why.")
