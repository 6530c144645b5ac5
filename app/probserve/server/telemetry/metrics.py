"""Prometheus metrics. Workers add theirs up through files, if there is a directory for them."""

import asyncio
import bisect
import collections
import functools
import os
from collections.abc import Callable
from operator import attrgetter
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
_LARGEST_BATCH = 256
_KIND = attrgetter("route", "operation", "status", "problem", "device", "elements", "fell_back")


class _Histogram(Histogram):
    def observe_all(self, amounts: list[float]) -> None:
        amounts, counted = sorted(amounts), 0
        self._sum.inc(sum(amounts))
        for bound, bucket in zip(self._upper_bounds, self._buckets, strict=True):
            within = bisect.bisect_right(amounts, bound)
            bucket.inc(within - counted)
            counted = within


class Load(NamedTuple):
    budget_bytes: int
    reserved_bytes: int
    kept_bytes: int
    queued_requests: int


class Metrics:
    def __init__(self, read_load: Callable[[], Load]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._read_load = read_load
        self._uncounted: list[Record] = []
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
        phases = _Histogram(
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
        """Counts in batches, because each step of a series takes a lock, and perhaps a file."""
        self._uncounted.append(record)
        if len(self._uncounted) >= _LARGEST_BATCH:
            self._flush()

    async def scrape(self, _: Request) -> Response:
        self._flush()
        text = await asyncio.to_thread(generate_latest, self._registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def update_regularly(self) -> None:
        """Updates this worker's series regularly, for scrapes that another worker answers."""
        while True:
            self._flush()
            await asyncio.sleep(_SECONDS_BETWEEN_READINGS)

    def close(self) -> None:
        """Withdraws this worker's gauges. A successor that has already started would not."""
        self._flush()
        if os.environ.get(DIRECTORY_VARIABLE):
            multiprocess.mark_process_dead(os.getpid())  # type: ignore[no-untyped-call]

    def _flush(self) -> None:
        records, self._uncounted = self._uncounted, []
        kinds = collections.Counter(map(_KIND, records))
        for (route, operation, status, problem, device, elements, fell_back), n in kinds.items():
            self._requests(route, operation, status).inc(n)
            if problem:
                self._refusals(problem).inc(n)
            if fell_back:
                self._fallbacks.inc(n)
            if device:
                self._elements(operation, device).inc(n * elements)
        timings = [record.seconds for record in records if record.device]
        for phase in set().union(*timings):
            self._phases(phase).observe_all([each[phase] for each in timings if phase in each])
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
