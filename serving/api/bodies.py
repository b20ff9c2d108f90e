"""Request bodies that are read whole into memory, with a limit on each and on their total."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.types import Message

from curvelens.models.errors import BusyError, LimitError

MOST_BODY_BYTES = 200_000_000
_ALWAYS_ADMITTED, _SMALL_BYTES = 1_000_000, 50_000

_held = 0


@asynccontextmanager
async def whole_body(request: Request) -> AsyncIterator[Request]:
    """Yield the request with its body read. A large body that does not fit beside the others raises `BusyError`."""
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


class ParsedRequest(Request):
    """A request whose JSON is a record that has been validated already, so that FastAPI only hands it on."""

    content: bytes
    record: BaseModel

    @classmethod
    async def of(cls, request: Request, kind: type[BaseModel]) -> ParsedRequest:
        parsed = cls({**request.scope, "headers": [(b"content-type", b"application/json")]})
        parsed.content = content = await request.body()
        parse = kind.model_validate_json
        try:
            parsed.record = parse(content) if len(content) < _SMALL_BYTES else await run_in_threadpool(parse, content)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error
        return parsed

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> BaseModel:
        return self.record


def _check(size: int) -> None:
    if size > MOST_BODY_BYTES:
        raise LimitError(f"A JSON or tensor body holds at most {MOST_BODY_BYTES // 10**6} MB. Send less at a time.")
