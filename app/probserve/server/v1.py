"""The /v1 routes: each operation in JSON."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import orjson
from starlette.routing import Route

from probserve.catalog.operations import OPERATIONS, Family, Operation, find_operation
from probserve.engine.options import check_names, read_options
from probserve.engine.plan import Plan, make_plan
from probserve.engine.runner import Result
from probserve.formats.json_document import plain, read_object
from probserve.formats.json_tensors import read_tensor, write_tensor
from probserve.limits import Limits
from probserve.server.pipeline import Endpoint, Pipeline
from probserve.server.reply import Reply
from probserve.tensors import Shape


def routes(pipeline: Pipeline) -> list[Route]:
    return [
        Route(
            _path(family, "{subject}", with_gradients),
            Endpoint(pipeline, partial(_JsonExchange, family, with_gradients)),
            methods=["POST"],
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

    def __init__(
        self,
        family: Family,
        with_gradients: bool,
        path: Mapping[str, str],
        _headers: Mapping[str, str],
        limits: Limits,
    ) -> None:
        self._operation = find_operation(family, path["subject"], with_gradients=with_gradients)
        self._limits = limits

    def decode(self, body: memoryview) -> Plan:
        operation, fields = self._operation, read_object(body)
        check_names(operation, fields, [*operation.tensors, *operation.options])
        options = read_options(
            operation, {name: plain(fields[name]) for name in operation.options if name in fields}
        )
        options.dtype = options.dtype or "float64"
        exact_integers = np.dtype(options.dtype).kind != "f"
        arrays = {
            name: read_tensor(
                fields[name], name, self._limits, exact_integers=exact_integers or entry.is_index
            )
            for name, entry in operation.tensors.items()
            if fields.get(name) is not None
        }
        return make_plan(operation, arrays, options)

    def json_shapes(self, plan: Plan) -> list[Shape]:
        return plan.output_shapes

    def encode(self, plan: Plan, result: Result) -> Reply:
        tensors = {name: write_tensor(array) for name, array in result.tensors.items()}
        return Reply([orjson.dumps(plan.operation.nested(tensors) | result.fields)])
