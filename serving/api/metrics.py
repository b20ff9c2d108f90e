"""Prometheus metrics. Counters are summed over the workers, and the gauges of galleries are read from the store."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from curvelens.models.errors import StoreError
from curvelens.serving.service import Service

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_REQUESTS = Histogram("curvelens_request_seconds", "Time to answer a request.", ["route", "status"], buckets=_SECONDS)
_ERRORS = Counter("curvelens_errors", "Requests that failed, by the error's code.", ["cause"])
_QUEUE = Histogram("curvelens_queue_seconds", "Time that a batch waited for a thread.", buckets=_SECONDS)
_COMPUTE = Histogram("curvelens_compute_seconds", "Time to decode and run a batch.", buckets=_SECONDS)
_BATCH = Histogram("curvelens_batch_size", "Images in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64, 128))


def count_request(route: str, status: int, seconds: float, cause: str | None) -> None:
    _of_route(route, status).observe(seconds)
    if cause:
        _ERRORS.labels(cause).inc()


def count_batch(waited: float, computed: float, size: int) -> None:
    _QUEUE.observe(waited)
    _COMPUTE.observe(computed)
    _BATCH.observe(size)


def exposition(service: Service) -> bytes:
    (registry := CollectorRegistry()).register(_Galleries(service))
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY) + generate_latest(registry)
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def _of_route(route: str, status: int) -> Histogram:
    return _REQUESTS.labels(route, status)


@dataclass(eq=False)
class _Galleries(Collector):
    service: Service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        size = GaugeMetricFamily("curvelens_gallery_items", "Items in a gallery.", labels=["gallery"])
        recall = GaugeMetricFamily("curvelens_index_recall", "Its index's measured recall@10.", labels=["gallery"])
        answers = False
        with suppress(StoreError):
            for gallery in self.service.galleries.all().galleries if self.service.has_store else ():
                size.add_metric([gallery.name], gallery.size)
                recall.add_metric([gallery.name], gallery.index.recall)
            answers = True
        yield from (size, recall, GaugeMetricFamily("curvelens_store_up", "Whether the store answers.", answers))
