"""One call to a server, with its retries."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from typing import Generic

import numpy as np
import orjson

from probserve import errors
from probserve.api import R, Request
from probserve.client.connection import Message, Response
from probserve.client.retries import PASSING_STATUSES, Retries
from probserve.client.transport import Post
from probserve.engine.arguments import Arguments, read_arguments, warn_the_caller
from probserve.engine.foreign_arrays import Kept
from probserve.engine.options import check_names
from probserve.fields import INTEGER_DTYPES
from probserve.formats.open_inference import (
    DATATYPES,
    HEADER_LENGTH,
    PROBLEM_HEADER,
    REF_PREFIX,
    WARNING_HEADER,
)
from probserve.formats.open_inference_client import read_reply, write_request
from probserve.tensors import Array, cast, dtype_name

_PIECE_BYTES = 1 << 19  # asyncio copies what the socket does not take, so it gets little at a time
# For refusals that do not name their type, such as a proxy's.
_BY_STATUS = {
    **dict.fromkeys((401, 403), errors.Unauthorized),
    413: errors.TooLarge,
    **dict.fromkeys(PASSING_STATUSES, errors.Unavailable),
}


class RemoteCall(Generic[R]):
    """Only `exchange` runs on the transport's thread. The rest is the work of the caller's own."""

    def __init__(self, request: Request[R], retries: Retries, address: str) -> None:
        self._request, self._retries, self._address = request, retries, address
        given = {n: v for n, v in request.arguments.items() if n not in request.operation.options}
        self._callers_refs = {
            name: _ref(name, value) for name, value in given.items() if isinstance(value, dict)
        }
        read = _checked(request, self._callers_refs)
        self._options, self._missing_integers = read.options, read.missing_integers
        self._arrays = {n: _sendable(a, read.options["dtype"], n) for n, a in read.arrays.items()}
        # A stand-in must not be kept under the handle of the array that it stands for.
        replaced = read.missing_integers.stand_ins() if read.missing_integers else {}
        self._kept = {n: v for n, v in given.items() if isinstance(v, Kept) and n not in replaced}
        self._own_refs = {name: kept.ref for name, kept in self._kept.items() if kept.ref}
        self._message = self._written()

    def _written(self) -> Message:
        inputs = {name: a for name, a in self._arrays.items() if name not in self._own_refs}
        handles_sent = self._kept.keys() & inputs.keys()
        options = self._options | {
            "keep": sorted(handles_sent.union(self._options["keep"])),
            **{
                REF_PREFIX + name: ref
                for name, ref in (self._own_refs | self._callers_refs).items()
            },
        }
        defaults = self._request.operation.default_options
        parameters = {
            name: ",".join(value) if isinstance(value, list | tuple) else value
            for name, value in options.items()
            if value not in ([], defaults.get(name))  # an older server may lack a newer option
        }
        try:
            parts = write_request(inputs, parameters)
        except MemoryError:  # a stretched view has to be written out
            raise errors.TooLarge("There is not enough free memory for this request.") from None
        length = sum(map(len, parts))
        return Message(
            f"v2/models/{self._request.operation.name}/infer",
            {"content-length": str(length), HEADER_LENGTH: str(len(parts[0]))},
            [b"".join(parts)] if length <= _PIECE_BYTES else list(_in_pieces(parts)),
        )

    async def exchange(self, post: Post) -> Response:
        """Tries until there is a reply that another try would not improve on."""
        failures = 0
        while True:
            try:
                outcome: Response | OSError = await post(self._message)
            except OSError as failure:
                outcome = failure
            if isinstance(outcome, Response) and self._lost_a_ref(outcome):
                # Send every kept array again, because the next try may reach yet another worker.
                self._own_refs = {}
                self._message = self._written()
            elif (pause := self._retries.pause(outcome, failures)) is not None:
                failures += 1
                await asyncio.sleep(pause)
            elif isinstance(outcome, Response):
                return outcome
            else:
                reason = "timed out" if isinstance(outcome, TimeoutError) else outcome
                message = f"There was no answer from {self._address}: {reason}."
                raise errors.Unavailable(message) from outcome

    def _lost_a_ref(self, answer: Response) -> bool:
        may_have = answer.status != 200 and bool(self._own_refs)
        return may_have and isinstance(_refusal(answer), errors.UnknownRef)

    def result(self, answer: Response) -> R:
        if escaped := answer.headers.get(WARNING_HEADER):
            warn_the_caller(escaped.encode("ascii", "replace").decode("unicode_escape", "replace"))
        if answer.status != 200:
            raise _refusal(answer)
        try:
            header_length = int(answer.headers.get(HEADER_LENGTH, len(answer.body)))
            outputs, fields = read_reply(answer.body, header_length)
            refs = {
                key.removeprefix(REF_PREFIX): fields[key]
                for key in fields
                if key.startswith(REF_PREFIX)
            }
            asked_for = {name: refs[name] for name in self._options["keep"]}
            if self._missing_integers:
                self._missing_integers.restore(outputs, fields)
            # A newer server may send fields that this client's results lack.
            known = fields.keys() & self._request.operation.result_type.__dataclass_fields__
            result = self._request.result(
                outputs, {n: fields[n] for n in known} | {"refs": asked_for}
            )
        except (ValueError, LookupError, TypeError) as error:
            raise errors.Error("The reply is not from probserve. Check the URL.") from error
        for name, kept in self._kept.items():
            kept.ref = refs.get(name, kept.ref)
        return result


def _ref(name: str, node: Mapping[str, object]) -> str:
    if node.keys() != {"ref"} or not isinstance(node["ref"], str):
        raise errors.InvalidInput(f'{name} must be numbers, or {{"ref": id}}.', field=name)
    return node["ref"]


def _checked(request: Request[R], refs: Mapping[str, str]) -> Arguments:
    """The inputs and options, through the library's own checks and choice of dtype."""
    operation = request.operation
    check_names(operation, refs, [*operation.tensors, *operation.options])
    given = {name: value for name, value in request.arguments.items() if name not in refs}
    read = read_arguments(operation, given)
    if not refs:  # only the server knows the shape and dtype behind a bare id
        read.options["dtype"] = dtype_name(read.job().plan.dtype)
    return read


def _sendable(array: Array, dtype: str | None, field: str) -> Array:
    """The array in a dtype that the protocol has. The server rounds it as the library would."""
    if array.dtype in DATATYPES:
        return array
    if array.dtype.itemsize > 8:
        wants_integers = dtype in INTEGER_DTYPES
        return cast(array, np.dtype(dtype if wants_integers else np.float64), field)
    return array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("<"))


def _in_pieces(parts: list[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):
            yield part[start : start + _PIECE_BYTES]


def _refusal(answer: Response) -> errors.Error:
    kind = _BY_STATUS.get(answer.status, errors.Error)
    with contextlib.suppress(ValueError, LookupError, TypeError):
        problem = orjson.loads(answer.headers[PROBLEM_HEADER])
        return (errors.error_class(problem["type"]) or kind)(
            orjson.loads(answer.body)["error"],
            field=problem.get("field"),
            index=problem.get("index"),
        )
    return kind(f"The server answered {answer.status} {answer.reason}.")
