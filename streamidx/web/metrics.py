"""Prometheus metrics: of the requests as they pass, and of the index when it is asked."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamidx.web.backend import Backend

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "streamidx_http_requests", "Requests answered.", ["operation", "status"], registry=registry
        )
        self.seconds = Histogram(
            "streamidx_http_request_duration_seconds",
            "Time from a request's headers to its reply.",
            ["operation"],
            registry=registry,
            buckets=_SECONDS,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        stats, funnel = self._backend.index.stats(), self._backend.funnel
        yield GaugeMetricFamily("streamidx_documents", "Live documents.", stats["documents"])
        yield GaugeMetricFamily("streamidx_terms", "Distinct terms in live documents.", stats["terms"])
        yield GaugeMetricFamily("streamidx_size_bytes", "Size of the database.", stats["bytes"])
        yield GaugeMetricFamily(
            "streamidx_queued_documents", "Documents waiting to be written.", funnel.waiting
        )
        yield CounterMetricFamily(
            "streamidx_arrivals", "Documents ever added or replaced.", stats["arrivals"]
        )
        yield CounterMetricFamily("streamidx_commits", "Commits of the write queue.", funnel.commits)


class RequestTimer:
    """ASGI middleware. It labels by route, never by what a client sent, so the series stay few."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            operation = getattr(scope.get("route"), "name", "none")
            self._metrics.requests.labels(operation, status).inc()
            self._metrics.seconds.labels(operation).observe(time.perf_counter() - start)
