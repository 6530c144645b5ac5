"""Prometheus metrics. Workers add theirs up through files, if there is a directory for them."""

import asyncio
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)
from starlette.requests import Request
from starlette.responses import Response

from probserve.server.telemetry.record import Record

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS_BETWEEN_READINGS = 0.1
_BUCKETS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60)


class Load(NamedTuple):
    budget_bytes: int
    reserved_bytes: int
    kept_bytes: int
    queued_requests: int


class Metrics:
    def __init__(self, read_load: Callable[[], Load]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._read_load = read_load
        self._registry = own = CollectorRegistry()
        if directory := os.environ.get(DIRECTORY_VARIABLE):
            _forget_dead_workers(Path(directory))
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "probserve", registry=own)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, (), "probserve", registry=own, multiprocess_mode="livesum")

        requests = counter("requests", "Requests.", "route", "operation", "status")
        elements = counter("elements", "Elements evaluated.", "operation", "device")
        refusals = counter("refusals", "Errors, by the problem's type.", "type")
        phases = Histogram(
            "probserve_phase_seconds",
            "Time that operations spend in each phase, and in total.",
            ["phase"],
            registry=own,
            buckets=_BUCKETS,
        )
        # Looking a series up takes longer than counting in it.
        self._requests = functools.cache(requests.labels)
        self._elements = functools.cache(elements.labels)
        self._refusals = functools.cache(refusals.labels)
        self._phases = functools.cache(phases.labels)
        self._fallbacks = counter("fallbacks", "Requests that the CPU served after the GPU failed.")
        self._gauges = (
            gauge("budget_bytes", "The memory budget."),
            gauge("reserved_bytes", "What requests hold of the memory budget."),
            gauge("kept_bytes", "What kept tensors hold of the memory budget."),
            gauge("queued_requests", "Requests waiting for memory or a thread."),
        )

    def count(self, record: Record) -> None:
        self._requests(record.route, record.operation, record.status).inc()
        if record.problem:
            self._refusals(record.problem).inc()
        if record.fell_back:
            self._fallbacks.inc()
        if record.device:
            self._elements(record.operation, record.device).inc(record.elements)
            for phase, seconds in record.seconds.items():
                self._phases(phase).observe(seconds)

    def scrape(self, _: Request) -> Response:
        self._set_gauges()
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def keep_gauges_fresh(self) -> None:
        """Updates this worker's gauges regularly, for scrapes that another worker answers."""
        while True:
            self._set_gauges()
            await asyncio.sleep(_SECONDS_BETWEEN_READINGS)

    def close(self) -> None:
        """Withdraws this worker's gauges. A successor that has already started would not."""
        if os.environ.get(DIRECTORY_VARIABLE):
            multiprocess.mark_process_dead(os.getpid())  # type: ignore[no-untyped-call]

    def _set_gauges(self) -> None:
        for gauge, reading in zip(self._gauges, self._read_load(), strict=True):
            gauge.set(reading)


def _forget_dead_workers(directory: Path) -> None:
    """Removes the gauges of dead workers, which hold no memory. Their counters stay."""
    for file in directory.glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            file.unlink(missing_ok=True)
