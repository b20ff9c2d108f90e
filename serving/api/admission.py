"""Admission control: a limit on concurrent requests, and a timeout for uploads that stall."""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from curvelens.models.errors import BusyError
from curvelens.serving.api.errors import error_response
from curvelens.serving.api.guard import HEALTH

_ALWAYS_ADMITTED = (*HEALTH, "/metrics")
_SECONDS_BEFORE_A_REFUSAL = 0.5
"""Refusals are delayed, so that a caller who ignores `Retry-After` cannot keep the CPU busy with them."""


@dataclass
class Admission:
    app: ASGIApp
    most_requests: int
    seconds_for_a_chunk: float
    _requests: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _ALWAYS_ADMITTED:
            return await self.app(scope, receive, send)
        if self._requests >= self.most_requests:
            await asyncio.sleep(_SECONDS_BEFORE_A_REFUSAL)
            message = "The server has as many requests as it takes. Try again in a moment."
            refusal = error_response(scope, HTTPStatus.SERVICE_UNAVAILABLE, BusyError(message))
            return await refusal(scope, receive, send)
        expects_body = scope["method"] != "GET"

        async def receive_in_time() -> Message:
            nonlocal expects_body
            try:
                async with asyncio.timeout(self.seconds_for_a_chunk if expects_body else None):
                    message = await receive()
            except TimeoutError as error:
                stalled = f"Nothing more of the request came for {self.seconds_for_a_chunk:g} seconds."
                raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, stalled) from error
            expects_body = message.get("more_body", False)
            return message

        self._requests += 1
        try:
            await self.app(scope, receive_in_time, send)
        finally:
            self._requests -= 1
