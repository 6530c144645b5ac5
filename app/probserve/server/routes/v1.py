"""The /v1 routes: each operation in JSON."""

import contextlib
from functools import partial

import numpy as np
from starlette.routing import Route

from probserve.engine.collections import flattened
from probserve.engine.foreign_arrays import refuse_rounded
from probserve.engine.operation import Operation, Options
from probserve.engine.options import check_names, read_options
from probserve.engine.plan import Job, Result
from probserve.engine.planning import make_job, make_plan
from probserve.errors import InvalidInput
from probserve.families import OPERATIONS, find_operation
from probserve.fields import Input, Role
from probserve.formats.json_document import PIECE, plain, read_object
from probserve.formats.json_tensors import length_if_long, read_ref, read_tensor, write_document
from probserve.server.exchange import Head, TensorExchange
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline
from probserve.tensors import Array, cast


def routes(pipeline: Pipeline) -> list[Route]:
    exchanges = {
        path_of(each, "{subject}"): partial(JsonExchange, each.family.name, each.with_gradients)
        for each in OPERATIONS.values()
    }
    return [pipeline.route(path, exchange) for path, exchange in exchanges.items()]


def path_of(operation: Operation, subject: str | None = None) -> str:
    ending = "/grad" if operation.with_gradients else ""
    return f"/v1/{operation.family.name}/{subject or operation.subject}{ending}"


class JsonExchange(TensorExchange):
    def __init__(self, family: str, with_gradients: bool, head: Head) -> None:
        subject = head.path["subject"]
        super().__init__(find_operation(family, subject, with_gradients=with_gradients), head)

    def decode(self, body: memoryview) -> Job:
        operation, fields = self._operation, read_object(body, self._head.threads)
        fields |= {name: plain(fields[name]) for name in operation.options if name in fields}
        operation, fields = flattened(operation, fields, self._head.limits)
        check_names(operation, fields, [*operation.tensors, *operation.options])
        options = read_options(operation, {n: fields[n] for n in operation.options if n in fields})
        has_dtype = options["dtype"] is not None
        options["dtype"] = options["dtype"] or "float64"
        if len(body) > PIECE:
            self._refuse_a_long_reply(fields, options)
        arrays = {
            name: self._tensor(fields[name], entry, options, has_dtype)
            for name, entry in operation.tensors.items()
            if fields.get(name) is not None
        }
        return make_job(operation, arrays, options)

    def encoding_bytes(self, job: Job) -> int:
        return self._json_bytes(job.plan.outputs.values())

    def encode(self, job: Job, result: Result) -> Reply:
        tensors = {name: {"shape": a.shape, "data": a} for name, a in result.tensors.items()}
        document = job.plan.operation.nested(tensors) | result.fields
        if job.plan.options["keep"]:
            document["refs"] = self._head.kept_inputs.refs(job)
        return Reply(write_document(document))

    def _refuse_a_long_reply(self, fields: dict[str, object], options: Options) -> None:
        """Refuses before parsing, if one long input makes the reply's value too long."""
        operation, limits, choices = self._operation, self._head.limits, tuple(options.values())
        for name in operation.input_names:
            is_per_element = operation.tensors[name].role in (Role.SAMPLE, Role.OPERAND)
            if is_per_element and (length := length_if_long(fields.get(name), name, limits)):
                limits.check_shape((length,), name)
                least = tuple(
                    (n, (length,) if n == name else (), float) for n in operation.required
                )
                with contextlib.suppress(InvalidInput):  # the other inputs cannot be scalars
                    outputs = make_plan(operation, least, choices, None).outputs
                    self._json_bytes([outputs.get(operation.value_name, ())])

    def _tensor(self, node: object, entry: Input, options: Options, has_dtype: bool) -> Array:
        name, dtype = entry.name, entry.dtype_in(np.dtype(options["dtype"]))
        may_round = has_dtype or entry.role is not Role.OPERAND
        if (ref := read_ref(node, name)) is not None:
            array = self._head.kept_inputs.borrow(name, ref)
            if not may_round and array.dtype.kind in "iu":
                refuse_rounded(array, array, name)
            return array
        limits, is_exact = self._head.limits, dtype.kind != "f"
        array = read_tensor(node, name, limits, exact_integers=is_exact, rounds_integers=may_round)
        # JSON has no dtypes, so what is kept takes that of the request.
        return cast(array, dtype, name) if name in options["keep"] else array
