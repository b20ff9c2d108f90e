"""JSON logs with request ids. They name routes and codes, and never a path, a query or a value."""

import json
import logging
import os
import re
import secrets
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from curvelens.serving.api.guard import HEALTH
from curvelens.serving.api.metrics import count_request

_USABLE_ID = re.compile(rb"[\w.:-]{1,128}")
_MOST_WAITING, _SECONDS_BETWEEN_WRITES = 50_000, 0.1

_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonLog(logging.Handler):
    """A handler that writes JSON lines from its own thread, so that a blocked stderr never blocks a request."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[tuple[float, str, dict[str, Any]]] = deque(maxlen=_MOST_WAITING)
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def add(self, level: str, fields: dict[str, Any]) -> None:
        self._waiting.append((time.time(), level, fields))

    def emit(self, record: logging.LogRecord) -> None:
        fields = {"message": record.getMessage().strip(), "request_id": _request_id.get()}
        self.add(record.levelname.lower(), fields | ({"exception": _where(record)} if record.exc_info else {}))

    def close(self) -> None:
        self._closing.set()
        self._writer.join(1)

    def _write(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_SECONDS_BETWEEN_WRITES)
            lines = [_line(*self._waiting.popleft()) for _ in range(len(self._waiting))]
            for start in range(0, len(lines), 16):  # Short writes to a pipe do not interleave with other workers'.
                with suppress(OSError):
                    os.write(2, "".join(lines[start : start + 16]).encode())


class _TextLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage().strip(), *(_where(record) if record.exc_info else ()), sep="\n", file=sys.stderr)


def start_logging(kind: str) -> JsonLog | None:
    """Set logging up, once for each process. The text format, which a terminal gets, has no lines for requests."""
    ours = logging.getLogger("curvelens")
    if not any(isinstance(each, JsonLog | _TextLog) for each in ours.handlers):
        handler = _TextLog() if kind == "text" or (kind == "auto" and sys.stderr.isatty()) else JsonLog()
        for logger, level in ((ours, logging.INFO), (logging.getLogger("uvicorn"), logging.WARNING)):
            logger.handlers, logger.propagate = [handler], False
            logger.setLevel(level)
    return next((each for each in ours.handlers if isinstance(each, JsonLog)), None)


@dataclass(frozen=True)
class Telemetry:
    """This middleware gives each request an id, a line in the log and its metrics."""

    app: ASGIApp
    log: JsonLog | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        began, given = time.perf_counter(), dict(scope["headers"]).get(b"x-request-id", b"")
        _request_id.set(request_id := given.decode() if _USABLE_ID.fullmatch(given) else secrets.token_hex(8))

        async def observed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
                self._note(scope, request_id, int(message["status"]), time.perf_counter() - began)
            await send(message)

        await self.app(scope, receive, observed_send)

    def _note(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        route, cause = getattr(scope.get("route"), "name", "other"), scope.get("error_code")
        count_request(route, status, seconds, cause)
        if self.log and (cause or scope["path"] not in HEALTH):
            fields = {"message": "request", "request_id": request_id, "method": scope["method"], "route": route}
            fields |= {"status": status, "seconds": round(seconds, 4), "error": cause}
            self.log.add("error" if status >= 500 else "info", fields)


def _line(at: float, level: str, fields: dict[str, Any]) -> str:
    return json.dumps({"time": datetime.fromtimestamp(at, UTC).isoformat(), "level": level, **fields}) + "\n"


def _where(record: logging.LogRecord) -> list[str]:
    """List an exception's type and stack frames. Its message is left out, because it may quote a label."""
    kind, _, trace = record.exc_info or (None, None, None)
    frames = (f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace))
    return [getattr(kind, "__name__", ""), *frames]
