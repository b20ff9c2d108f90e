"""Bodies that are read whole into memory, within a limit for each and a limit for all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request
from starlette.types import Message

from curvelens.models.errors import BusyError, LimitError

MOST_BODY_BYTES = 200_000_000
_ALWAYS_ADMITTED = 1_000_000

_held = 0


@asynccontextmanager
async def whole_body(request: Request) -> AsyncIterator[Request]:
    """Gives the same request, with its body read. Large ones that would not fit beside others are told to wait."""
    global _held
    received = 0

    async def receive() -> Message:
        global _held
        nonlocal received
        size = len((message := await request.receive()).get("body", b""))
        received, _held = received + size, _held + size
        _check(received)
        if received > _ALWAYS_ADMITTED and _held > MOST_BODY_BYTES + _ALWAYS_ADMITTED:
            raise BusyError("The server is busy with other large requests. Try again in a moment.")
        return message

    _check(int(request.headers.get("content-length", 0)))
    try:
        await (counted := Request(request.scope, receive)).body()
        yield counted
    finally:
        _held -= received


def _check(size: int) -> None:
    if size > MOST_BODY_BYTES:
        raise LimitError(f"A JSON or tensor body holds at most {MOST_BODY_BYTES // 10**6} MB. Send less at a time.")
