"""What every route does before its own work, and a short way through FastAPI for the routes that are called most."""

import inspect
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from curvelens.models.errors import AccessError, InputError
from curvelens.serving.api.bodies import whole_body
from curvelens.serving.api.uploads import read_upload

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_ONLY_READ: set[Callable[..., Any]] = set()
_LEAN: set[Callable[..., Any]] = set()


def only_reads[Endpoint: Callable[..., Any]](endpoint: Endpoint) -> Endpoint:
    """Opens a POST route to read-only keys."""
    _ONLY_READ.add(endpoint)
    return endpoint


def lean[Endpoint: Callable[..., Any]](endpoint: Endpoint) -> Endpoint:
    """For a POST route that takes path parameters, `service`, and `upload` or `body`, and answers with a record.

    FastAPI still describes it. But its general way of handing over arguments takes longer than a small model does.
    """
    _LEAN.add(endpoint)
    return endpoint


class Route(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = _lean_handler(self.endpoint) if self.endpoint in _LEAN else super().get_route_handler()
        writes = self.methods != {"GET"} and self.endpoint not in _ONLY_READ

        async def checked(request: Request) -> Response:
            if writes and request.scope.get("access") != "write":
                raise AccessError("This key may only read.", code="read_only")
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise InputError("A path or a query cannot hold the NUL character.")
            if not self.body_field:
                return await handle(request)
            async with whole_body(request) as bounded:
                return await handle(bounded)

        return checked


class Shortcut:
    """Hands a request for a lean route straight to it, past the layers of FastAPI's routing."""

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._app = app
        routes = (route for router in routers for route in router.routes if isinstance(route, Route))
        self._lean = [(route, route.get_route_handler()) for route in routes if route.endpoint in _LEAN]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        for route, handle in self._lean if scope.get("method") == "POST" else ():
            if match := route.path_regex.fullmatch(scope["path"]):
                scope["route"], scope["path_params"] = route, match.groupdict()
                app = await handle(Request(scope, receive))
                break
        await app(scope, receive, send)


def _lean_handler(endpoint: Callable[..., Any]) -> Handler:
    body, is_async = inspect.signature(endpoint).parameters.get("body"), inspect.iscoroutinefunction(endpoint)

    def in_a_thread(arguments: dict[str, Any]) -> bytes:
        if body:
            try:
                arguments["body"] = body.annotation.model_validate_json(arguments["body"])
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from error
        return _as_json(endpoint(**arguments))

    async def handle(request: Request) -> Response:
        given = {"body": await request.body()} if body else {"upload": await read_upload(request)}
        arguments = {**request.path_params, "service": request.app.state.service, **given}
        answer = _as_json(await endpoint(**arguments)) if is_async else await run_in_threadpool(in_a_thread, arguments)
        return Response(answer, media_type="application/json")

    return handle


def _as_json(answer: BaseModel) -> bytes:
    return answer.__pydantic_serializer__.to_json(answer)
