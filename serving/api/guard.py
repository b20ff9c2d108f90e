"""Checks of the API key, and of Host and Origin, because any website can make a browser call 127.0.0.1."""

from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from curvelens.models.errors import AccessError
from curvelens.serving.api.addresses import is_loopback
from curvelens.serving.api.errors import error_response
from curvelens.serving.api.keys import Keys

HEALTH = ("/v2/health/live", "/v2/health/ready")
_OPEN = (*HEALTH, "/docs", "/openapi.json")
_OPEN_FOLDER = "/static-offline-docs/"
_NO_KEY = "This server needs a key, as `Authorization: Bearer KEY`. On the server, `curvelens key` prints it."


@dataclass(frozen=True)
class Guard:
    """Refuses unauthorised requests. Without keys, it also refuses any Host but the loopback, against DNS rebinding."""

    app: ASGIApp
    keys: Keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            headers, path = dict(scope["headers"]), scope["path"]
            scope["access"] = self.keys.grant(headers.get(b"x-api-key") or _bearer(headers.get(b"authorization", b"")))
            if not _same_site(headers.get(b"host", b"localhost"), headers.get(b"origin"), bool(self.keys.access)):
                message = "The request's Host or Origin is not this server."
                app = error_response(scope, HTTPStatus.FORBIDDEN, AccessError(message))
            elif not (scope["access"] or path in _OPEN or path.startswith(_OPEN_FOLDER)):
                app = error_response(scope, HTTPStatus.UNAUTHORIZED, AccessError(_NO_KEY, code="unauthorized"))
        await app(scope, receive, send)


def _bearer(header: bytes) -> bytes:
    scheme, _, key = header.partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


@lru_cache(64)
def _same_site(host: bytes, origin: bytes | None, any_host: bool) -> bool:
    try:
        known_host = any_host or is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
        return known_host and (origin is None or urlsplit(origin).netloc == host)
    except ValueError:
        return False
