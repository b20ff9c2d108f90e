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
    """The Open Inference Protocol has its own form."""

    error: str


def error_response(scope: Scope, status: int, code: str, message: str) -> Response:
    scope["error_code"], message = code, message.encode(errors="replace").decode()
    in_protocol = scope["path"].startswith("/v2/models")
    body = _ProtocolError(error=message) if in_protocol else ErrorBody(error=Notice(code=code, message=message))
    return Response(body.model_dump_json(), status, _HEADERS.get(status), "application/json")


async def answer_error(request: Request, error: Exception) -> Response:
    response = error_response(request.scope, *_explained(error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


@dataclass(frozen=True)
class LastResort:
    """Starlette's own lies outside the other middleware, where a failure would get no id and no count."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            await error_response(scope, *_explained(error))(scope, receive, send)


def _explained(error: Exception) -> tuple[int, str, str]:
    match error:
        case errors.CurvelensError():
            return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), error.code, error.message
        case RequestValidationError():
            return HTTPStatus.UNPROCESSABLE_ENTITY, errors.InputError.code, describe(error.errors()[:10])
        case HTTPException():
            return error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            message = "The server's disk is full. Nothing was changed."
            return HTTPStatus.SERVICE_UNAVAILABLE, errors.StoreError.code, message
        case ClientDisconnect():
            return HTTPStatus.BAD_REQUEST, errors.InputError.code, "The request was cut off."
    logger.error("A request failed.", exc_info=error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, "internal_error", "The server failed. Its log says why."
