"""The checks that every route makes before its own work, and the decorators that adjust them."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from curvelens.models.errors import AccessError, InputError
from curvelens.serving.api.bodies import ParsedRequest, whole_body

_READ_ONLY: set[Callable[..., Any]] = set()
_LARGE_JSON: set[Callable[..., Any]] = set()


def only_reads[Endpoint: Callable[..., Any]](endpoint: Endpoint) -> Endpoint:
    """Open a POST route to read-only keys."""
    _READ_ONLY.add(endpoint)
    return endpoint


def large_json[Endpoint: Callable[..., Any]](endpoint: Endpoint) -> Endpoint:
    """Parse a route's `body` as JSON whatever its content type, and off the event loop if it is large."""
    _LARGE_JSON.add(endpoint)
    return endpoint


class Route(APIRoute):
    """A route that refuses writes by read-only keys, NUL characters in the URL, and oversized JSON bodies."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, writes = super().get_route_handler(), self.methods != {"GET"} and self.endpoint not in _READ_ONLY
        record = self.endpoint.__annotations__["body"] if self.endpoint in _LARGE_JSON else None

        async def checked(request: Request) -> Response:
            if writes and request.scope.get("access") != "write":
                raise AccessError("This key may only read.", code="read_only")
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise InputError("A path or a query cannot hold the NUL character.")
            if not self.body_field:
                return await handle(request)
            async with whole_body(request) as bounded:
                return await handle(await ParsedRequest.of(bounded, record) if record else bounded)

        return checked
