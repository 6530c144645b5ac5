"""Prometheus metrics. Workers add theirs up through files, if there is a directory for them."""

import asyncio
import bisect
import collections
import os
from functools import partial
from operator import attrgetter
from pathlib import Path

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

from probserve.server.pipeline import Pipeline
from probserve.server.telemetry.request_log import Record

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


class Metrics:
    def __init__(self, pipeline: Pipeline) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._pipeline = pipeline
        self._uncounted: list[Record] = []
        self._registry = own = CollectorRegistry()
        if directory := os.environ.get(DIRECTORY_VARIABLE):
            _forget_dead_workers(Path(directory))
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        counter = partial(Counter, namespace="probserve", registry=own)
        gauge = partial(Gauge, namespace="probserve", registry=own, multiprocess_mode="livesum")
        self._requests = counter("requests", "Requests.", ["route", "operation", "status"])
        self._elements = counter("elements", "Elements evaluated.", ["operation", "device"])
        self._refusals = counter("refusals", "Errors, by the problem's type.", ["type"])
        self._phases = _Histogram(
            "probserve_phase_seconds",
            "Time that operations spend in each phase, and in total.",
            ["phase"],
            registry=own,
            buckets=_BUCKETS,
        )
        self._fallbacks = counter("fallbacks", "Requests that the CPU served after the GPU failed.")
        gauge("budget_bytes", "The memory budget.").set(pipeline.memory.capacity)
        self._reserved = gauge("reserved_bytes", "What requests hold of the memory budget.")
        self._kept = gauge("kept_bytes", "What kept tensors hold of the memory budget.")
        self._queued = gauge("queued_requests", "Requests waiting for memory or a thread.")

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
            self._requests.labels(route, operation, status).inc(n)
            if problem:
                self._refusals.labels(problem).inc(n)
            if fell_back:
                self._fallbacks.inc(n)
            if device:
                self._elements.labels(operation, device).inc(n * elements)
        timings = [record.seconds for record in records if record.device]
        for phase in set().union(*timings):
            self._phases.labels(phase).observe_all([t[phase] for t in timings if phase in t])
        self._reserved.set(self._pipeline.memory.held)
        self._kept.set(self._pipeline.kept.size)
        self._queued.set(self._pipeline.memory.waiting + self._pipeline.thread_pools.waiting)


def _forget_dead_workers(directory: Path) -> None:
    """Removes the gauges of dead workers, which hold no memory. Their counters stay."""
    for file in directory.glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            file.unlink(missing_ok=True)
