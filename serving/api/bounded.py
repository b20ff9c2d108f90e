"""A limit on JSON bodies, which FastAPI would read whole, however long."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.types import Message

from curvelens.models.errors import LimitError

MOST_JSON_BYTES = 200_000_000


class BoundedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            received = 0

            async def receive() -> Message:
                nonlocal received
                message = await request.receive()
                _check(received := received + len(message.get("body", b"")))
                return message

            _check(int(request.headers.get("content-length", 0)))
            await (counted := Request(request.scope, receive)).body()
            return await handle(counted)

        return bounded if self.body_field else handle


def _check(size: int) -> None:
    if size > MOST_JSON_BYTES:
        raise LimitError(f"A JSON body holds at most {MOST_JSON_BYTES // 10**6} MB. Send less at a time.")
