"""Prometheus metrics."""

import os
import time
from dataclasses import dataclass

from prometheus_client import REGISTRY, CollectorRegistry, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REQUESTS = Histogram("curvelens_request_seconds", "Time to answer a request.", ["route", "status"])


@dataclass(frozen=True)
class Timed:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                # By name: a path would hold users' ids, and have no bound on its values.
                route = getattr(scope.get("route"), "name", "other")
                _REQUESTS.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, timed_send)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)
