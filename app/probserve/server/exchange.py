"""What a protocol gives the pipeline: a way from bytes to a job, and from a result to bytes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import parse_qsl

from probserve.backends.protocol import Cancellation
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Result
from probserve.errors import InvalidInput
from probserve.formats.json_document import reading_bytes
from probserve.server.http.reply import Reply
from probserve.server.resources.kept_tensors import KeptInputs, KeptTensors
from probserve.settings import Limits
from probserve.tensors import Shape

_LONGEST_JSON_ELEMENT = len("-2.2250738585072014e-308,")


@dataclass(slots=True)
class Head:
    """What is known of a request before its body is read."""

    path: Mapping[str, str]  # the route's parameters
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case
    query: bytes = b""  # still percent-encoded
    limits: Limits = field(default_factory=Limits)
    threads: int = 1  # that may share the decoding
    kept_inputs: KeptInputs = field(default_factory=lambda: KeptInputs(KeptTensors(0), caller=0))
    cancellation: Cancellation = field(default_factory=Cancellation)  # of the work in threads


class NeedsMemory(Exception):
    """Raised by `decode`, which is called again once `size` more bytes are reserved."""

    def __init__(self, size: int) -> None:
        self.size = size


class Exchange(Protocol):
    """One request and its reply, made from a `Head`. Any step may raise an `Error`.

    The two estimates are reserved against the memory budget. `encoding_bytes` runs on the event
    loop and must be quick. The other steps run in a thread unless the request is tiny.
    """

    body_limit: str = "max_text_body"  # the name of the limit on the body's length

    def text_of(self, body: memoryview) -> memoryview:
        """The part that has to be parsed."""
        return body

    def decoding_bytes(self, text: memoryview) -> int:
        """The most memory that `decode` holds at once, the body aside, unless it asks."""
        ...

    def decode(self, body: memoryview) -> Job | Reply:
        """A reply, if there is nothing to compute."""
        ...

    def encoding_bytes(self, job: Job) -> int:
        """The most memory that `encode` holds at once, the result aside."""
        ...

    def encode(self, job: Job, result: Result) -> Reply: ...

    def warnings(self, result: Result) -> Iterable[str]:
        return result.warnings


class TensorExchange(Exchange):
    """One whose body is JSON, or begins with it, and holds all the inputs and options."""

    def __init__(self, operation: Operation, head: Head) -> None:
        self._operation, self._head = operation, head
        # To ignore `?is_log=true` would give a wrong answer. Other names may be a proxy's.
        query = head.query.decode("latin-1")
        for name, _ in parse_qsl(query, keep_blank_values=True) if query else ():
            if name in operation.tensors or name in operation.options:
                complaint = "in the body. Only the CSV routes read the query string"
                raise InvalidInput(f"Send {name} {complaint}.", field=name)

    def decoding_bytes(self, text: memoryview) -> int:
        return reading_bytes(text) + self._operation.family.planning_bytes

    def _json_bytes(self, shapes: Iterable[Shape]) -> int:
        """The room that tensors of these shapes take in JSON. Refuses a reply over the limit."""
        elements, limits = sum(map(math.prod, shapes)), self._head.limits
        limits.check("max_json_reply_elements", elements, "The number of elements in a JSON reply")
        return elements * _LONGEST_JSON_ELEMENT
