"""What is noted of each request on its way, and its line of JSON on standard output."""

import contextlib
import math
import os
import select
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import ClassVar

import orjson
from starlette.types import Scope

SCOPE_KEY = "probserve.record"
_CALLER_LEFT = 499  # as nginx logs it; it is never sent
_STANDARD_OUTPUT = 1
_LONGEST_PATH = 200
_MOST_UNWRITTEN = 20_000
_SECONDS_BETWEEN_WRITES = 0.1


@dataclass(slots=True)
class Record:
    """Nothing here comes from the body. `route`, `operation` and `problem` are of a fixed set."""

    id: str
    headers: dict[str, str]
    caller: int = 0  # the position of their key, counted from 1
    route: str = ""
    operation: str = ""
    status: int = _CALLER_LEFT
    problem: str = ""
    device: str = ""
    fell_back: bool = False
    elements: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    seconds: dict[str, float] = field(default_factory=dict)  # by phase


class RequestLog:
    """A thread does the writing, so that a log that nobody reads loses lines, not requests."""

    is_alone: ClassVar[bool] = False  # known to be the only worker

    def __init__(self) -> None:
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="probserve-log", daemon=True)
        self._writer.start()

    def add(self, scope: Scope, record: Record) -> None:
        entry = {
            "time": datetime.now(UTC),
            "request_id": record.id,
            "client": (scope.get("client") or [None])[0],
            "key": record.caller or None,
            "method": scope["method"],
            "path": scope["path"][:_LONGEST_PATH],
            "status": record.status,
            "problem": record.problem or None,
            "operation": record.operation or None,
            "device": record.device or None,
            "elements": record.elements,
            "bytes_in": record.bytes_in,
            "bytes_out": record.bytes_out,
            "microseconds": {phase: int(took * 1e6) for phase, took in record.seconds.items()},
        }
        if self._lines.qsize() < _MOST_UNWRITTEN:
            self._lines.put(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))

    def close(self) -> None:
        self._lines.put(b"")
        self._writer.join(timeout=1)

    def _write(self) -> None:
        # Each write ends in a wait for the GIL, which slows the requests. But a pipe that other
        # workers write to keeps only short writes whole.
        longest = math.inf if self.is_alone else select.PIPE_BUF
        batch = bytearray()
        while line := self._lines.get():
            if len(batch) + len(line) > longest:
                _flush(batch)
            batch += line
            if self._lines.empty():
                _flush(batch)
                time.sleep(_SECONDS_BETWEEN_WRITES)
        _flush(batch)


def _flush(batch: bytearray) -> None:
    with contextlib.suppress(OSError):
        while batch:
            del batch[: os.write(_STANDARD_OUTPUT, batch)]
    batch.clear()
