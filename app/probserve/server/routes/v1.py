"""The /v1 routes: each operation in JSON."""

from functools import partial

import numpy as np
from starlette.routing import Route

from probserve.catalog.inputs import FLOAT_DTYPES
from probserve.catalog.operations import OPERATIONS, Family, Operation, find_operation
from probserve.engine.options import Options, check_names, read_options
from probserve.engine.plan import Plan, make_plan
from probserve.engine.runner import Result
from probserve.formats.json_document import plain, read_object, reading_bytes
from probserve.formats.json_tensors import length_if_long, read_ref, read_tensor
from probserve.formats.json_writing import tensor_node, write_document
from probserve.server.exchange import Head, json_reply_bytes, refuse_fields_in_query
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline
from probserve.tensors import Array, cast


def routes(pipeline: Pipeline) -> list[Route]:
    return [
        pipeline.route(
            _path(family, "{subject}", with_gradients),
            partial(_JsonExchange, family, with_gradients),
        )
        for family, with_gradients in dict.fromkeys(
            (operation.family, operation.with_gradients) for operation in OPERATIONS.values()
        )
    ]


def path_of(operation: Operation) -> str:
    return _path(operation.family, operation.subject, operation.with_gradients)


def _path(family: str, subject: str, with_gradients: bool) -> str:
    return f"/v1/{family}/{subject}{'/grad' if with_gradients else ''}"


class _JsonExchange:
    body_limit = "max_text_body"

    def __init__(self, family: Family, with_gradients: bool, head: Head) -> None:
        subject = head.path["subject"]
        self._operation = find_operation(family, subject, with_gradients=with_gradients)
        refuse_fields_in_query(self._operation, head.query)
        self._limits, self._kept_inputs = head.limits, head.kept_inputs

    def decoding_bytes(self, body: memoryview) -> int:
        return reading_bytes(body)

    def decode(self, body: memoryview) -> Plan:
        operation, fields = self._operation, read_object(body)
        check_names(operation, fields, [*operation.tensors, *operation.options])
        options = read_options(
            operation, {name: plain(fields[name]) for name in operation.options if name in fields}
        )
        options.dtype = options.dtype or "float64"
        self._refuse_a_long_reply(fields, options)
        arrays = {
            name: self._tensor(
                fields[name], name, "int64" if entry.is_index else options.dtype, options
            )
            for name, entry in operation.tensors.items()
            if fields.get(name) is not None
        }
        return make_plan(operation, arrays, options)

    def encoding_bytes(self, plan: Plan) -> int:
        return json_reply_bytes(plan.outputs.values(), self._limits)

    def encode(self, plan: Plan, result: Result) -> Reply:
        tensors = {name: tensor_node(array) for name, array in result.tensors.items()}
        document = plan.operation.nested(tensors) | result.fields
        if plan.options.keep:
            document["refs"] = self._kept_inputs.refs(plan)
        return Reply(write_document(document))

    def _refuse_a_long_reply(self, fields: dict[str, object], options: Options) -> None:
        """Before the time that parsing takes, where the value is as large as an input."""
        operation = self._operation
        if operation.sums_observations or operation.has_components or not options.include_value:
            return
        for name in ("sample", "lhs", "rhs"):
            if length := length_if_long(fields.get(name)):
                self._limits.check_shape((length,), name)
                json_reply_bytes([(length,)], self._limits)

    def _tensor(self, node: object, name: str, dtype: str, options: Options) -> Array:
        if (ref := read_ref(node, name)) is not None:
            return self._kept_inputs.borrow(name, ref)
        array = read_tensor(node, name, self._limits, exact_integers=dtype not in FLOAT_DTYPES)
        # JSON has no dtypes, so what is kept takes that of the request.
        return cast(array, np.dtype(dtype), name) if name in options.keep else array
