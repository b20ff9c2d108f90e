"""Keeping web pages away from the API: any site can make a browser call 127.0.0.1."""

from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from curvelens.serving.addresses import is_loopback
from curvelens.serving.api.errors import error_response


@dataclass(frozen=True)
class SameSiteOnly:
    app: ASGIApp
    loopback: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and not self._allows(Headers(scope=scope)):
            app = error_response(HTTPStatus.FORBIDDEN, "forbidden", "The request's Host or Origin is not this server.")
        await app(scope, receive, send)

    def _allows(self, headers: Headers) -> bool:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        try:
            known_host = not self.loopback or is_loopback(urlsplit(f"//{host}").hostname or "")
            return known_host and (origin is None or urlsplit(origin).netloc == host)
        except ValueError:
            return False
