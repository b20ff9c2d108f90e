"""Every failed request is answered with `{"error": {"code", "message"}}`."""

import errno
import logging
from dataclasses import dataclass
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from curvelens.models import errors
from curvelens.models.validation import describe
from curvelens.serving.results import Notice

EXPECTED = (errors.CurvelensError, HTTPException, RequestValidationError, ClientDisconnect, OSError)

_STATUSES: dict[type, HTTPStatus] = {
    errors.LimitError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    errors.InputError: HTTPStatus.UNPROCESSABLE_ENTITY,
    errors.AccessError: HTTPStatus.FORBIDDEN,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.ConflictError: HTTPStatus.CONFLICT,
    errors.CurvelensError: HTTPStatus.SERVICE_UNAVAILABLE,
}
_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
}

logger = logging.getLogger(__name__)


class ErrorBody(BaseModel):
    error: Notice


class _ProtocolError(BaseModel):
    """An error in the form that the Open Inference Protocol prescribes."""

    error: str


def error_response(scope: Scope, status: int, error: errors.CurvelensError) -> Response:
    scope["error_code"], message = error.code, error.message.encode(errors="replace").decode()
    in_protocol = scope["path"].startswith("/v2/models")
    body = _ProtocolError(error=message) if in_protocol else ErrorBody(error=Notice(code=error.code, message=message))
    kinds = [kind.__name__ for kind in type(error).__mro__ if kind in errors.ERRORS.values()]
    headers = _HEADERS.get(status, {}) | ({errors.ERROR_HEADER: kinds[0]} if kinds else {})
    return Response(body.model_dump_json(), status, headers, "application/json")


async def answer_error(request: Request, error: Exception) -> Response:
    response = error_response(request.scope, *_explained(error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


@dataclass(frozen=True)
class CatchAll:
    """Answers unexpected exceptions. Starlette's own handler runs outside `Telemetry`, which would miss them."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            await error_response(scope, *_explained(error))(scope, receive, send)


def _explained(error: Exception) -> tuple[int, errors.CurvelensError]:
    """Return the status and the error to answer an exception with."""
    match error:
        case errors.CurvelensError():
            return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), error
        case RequestValidationError():
            return _explained(errors.InputError(describe(error.errors()[:10])))
        case HTTPException(status_code=status):
            return status, errors.CurvelensError(error.detail, code=HTTPStatus(status).name.lower())
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return _explained(errors.StoreError("The server's disk is full. Nothing was changed."))
        case ClientDisconnect():
            return HTTPStatus.BAD_REQUEST, errors.InputError("The request was cut off.")
    logger.error("A request failed.", exc_info=error)
    message = "The server failed. Its log says why."
    return HTTPStatus.INTERNAL_SERVER_ERROR, errors.CurvelensError(message, code="internal_error")
