"""One call to a server, with its retries."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Mapping
from concurrent.futures import Future
from email.utils import parsedate_to_datetime
from typing import Any

import numpy as np
import orjson

from probserve import errors
from probserve.client.connection import Parts, Response
from probserve.client.target import Target
from probserve.client.transport import Transport
from probserve.engine.arguments import read_arguments, warn_the_caller
from probserve.engine.foreign_arrays import Kept
from probserve.engine.operation import Operation
from probserve.engine.options import check_names
from probserve.fields import INTEGER_DTYPES
from probserve.formats.open_inference import (
    DATATYPES,
    HEADER_LENGTH,
    PROBLEM_HEADER,
    REF_PREFIX,
    WARNING_HEADER,
    read_reply,
    write_request,
)
from probserve.tensors import Array, cast, dtype_name

_PASSING_STATUSES = (408, 429, 502, 503, 504)
# For refusals that do not name their type, such as a proxy's.
_BY_STATUS = {401: errors.Unauthorized, 403: errors.Unauthorized, 413: errors.TooLarge}
_BY_STATUS |= dict.fromkeys(_PASSING_STATUSES, errors.Unavailable)
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 5.0


class RemoteCall:
    """Only `_exchange` runs on the transport's thread. The rest is the work of the caller's own."""

    def __init__(self, transport: Transport, operation: Operation, given: dict[str, Any]) -> None:
        self._transport, self._operation = transport, operation
        tensors = {name: value for name, value in given.items() if name not in operation.options}
        self._callers_refs = {n: _ref(n, v) for n, v in tensors.items() if isinstance(v, dict)}
        check_names(operation, self._callers_refs, [*operation.tensors, *operation.options])
        others = {name: value for name, value in given.items() if name not in self._callers_refs}
        read = self._read = read_arguments(operation, others)
        if not self._callers_refs:  # only the server knows the shape and dtype behind a bare id
            read.options["dtype"] = dtype_name(read.job().plan.dtype)
        self._arrays = {n: _sendable(a, read.options["dtype"], n) for n, a in read.arrays.items()}
        # A stand-in must not be kept under the handle of the array that it stands for.
        unmasked = {name: value for name, value in tensors.items() if name not in read.masked}
        self._kept = {name: value for name, value in unmasked.items() if isinstance(value, Kept)}
        self._own_refs = {name: kept.ref for name, kept in self._kept.items() if kept.ref}
        self._body = self._written()

    def _written(self) -> Parts:
        inputs = {name: a for name, a in self._arrays.items() if name not in self._own_refs}
        keep = sorted((self._kept.keys() & inputs.keys()).union(self._read.options["keep"]))
        refs = {REF_PREFIX + n: ref for n, ref in (self._own_refs | self._callers_refs).items()}
        defaults = self._operation.default_options
        parameters = {
            name: ",".join(value) if isinstance(value, list | tuple) else value
            for name, value in (self._read.options | {"keep": keep} | refs).items()
            if value not in ([], defaults.get(name))  # an older server may lack a newer option
        }
        try:
            return write_request(inputs, parameters)
        except MemoryError:  # a stretched view has to be written out
            raise errors.TooLarge("There is not enough free memory for this request.") from None

    def start(self) -> Future[Response]:
        return self._transport.start(self._exchange)

    async def _exchange(self) -> Response:
        """Tries until there is a reply that another try would not improve on."""
        failures, target = 0, self._transport.target
        outcome: Response | OSError
        while True:
            try:
                outcome = await self._transport.post(self._operation.name, self._body)
            except OSError as failure:
                outcome = failure
            if isinstance(outcome, Response) and self._lost_a_ref(outcome):
                # Send every kept array again, because the next try may reach yet another worker.
                self._own_refs = {}
                self._body = self._written()
            elif (pause := _pause(target, outcome, failures)) is not None:
                failures += 1
                await asyncio.sleep(pause)
            elif isinstance(outcome, Response):
                return outcome
            else:
                reason = "timed out" if isinstance(outcome, TimeoutError) else outcome
                message = f"There was no answer from {target.address}: {reason}."
                raise errors.Unavailable(message) from outcome

    def _lost_a_ref(self, answer: Response) -> bool:
        may_have = answer.status != 200 and bool(self._own_refs)
        return may_have and isinstance(_refusal(answer), errors.UnknownRef)

    def result(self, answer: Response) -> Any:
        if escaped := answer.headers.get(WARNING_HEADER):
            warn_the_caller(escaped.encode("ascii", "replace").decode("unicode_escape", "replace"))
        if answer.status != 200:
            raise _refusal(answer)
        try:
            header_length = int(answer.headers.get(HEADER_LENGTH, len(answer.body)))
            outputs, fields = read_reply(answer.body, header_length)
            refs = {name: fields[REF_PREFIX + name] for name in self._read.options["keep"]}
            # A newer server may send fields that this client's results lack.
            known = fields.keys() & self._operation.result_type.__dataclass_fields__
            result = self._read.result(outputs, {n: fields[n] for n in known} | {"refs": refs})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise errors.Error("The reply is not from probserve. Check the URL.") from error
        for name, kept in self._kept.items():
            kept.ref = fields.get(REF_PREFIX + name, kept.ref)
        return result


def _ref(name: str, node: Mapping[str, object]) -> str:
    if node.keys() != {"ref"} or not isinstance(node["ref"], str):
        raise errors.InvalidInput(f'{name} must be numbers, or {{"ref": id}}.', field=name)
    return node["ref"]


def _sendable(array: Array, dtype: str | None, field: str) -> Array:
    """The array in a dtype that the protocol has. The server rounds it as the library would."""
    if array.dtype in DATATYPES:
        return array
    if array.dtype.itemsize > 8:
        wants_integers = dtype in INTEGER_DTYPES
        return cast(array, np.dtype(dtype if wants_integers else np.float64), field)
    return array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("<"))


def _pause(target: Target, outcome: Response | OSError, failures: int) -> float | None:
    """The seconds to wait before another try, or None to stop. Any operation is safe to repeat."""
    if isinstance(outcome, Response):
        may_pass, asked = outcome.status in _PASSING_STATUSES, _retry_after(outcome)
    else:  # the caller has said how long to wait, so a timeout is final
        may_pass, asked = not isinstance(outcome, TimeoutError), 0
    if not may_pass or failures >= target.retries or asked > (target.timeout or math.inf):
        return None
    # At random, or callers that were refused together would come back together.
    backoff = min(_FIRST_PAUSE * 2.0 ** min(failures, 32), _LONGEST_PAUSE)
    return asked + backoff * random.uniform(0.5, 1)


def _retry_after(answer: Response) -> float:
    text = answer.headers.get("retry-after", "0")
    if text.isdecimal():
        return float(text)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    return 0


def _refusal(answer: Response) -> errors.Error:
    kind = _BY_STATUS.get(answer.status, errors.Error)
    with contextlib.suppress(ValueError, LookupError, TypeError):
        problem = orjson.loads(answer.headers[PROBLEM_HEADER])
        named = errors.BY_CODE.get(problem["type"], kind)
        detail = orjson.loads(answer.body)["error"]
        return named(detail, field=problem.get("field"), index=problem.get("index"))
    return kind(f"The server answered {answer.status} {answer.reason}.")
