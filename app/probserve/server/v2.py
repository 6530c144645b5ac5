"""The /v2 routes: each operation as a model of the Open Inference Protocol."""

from collections.abc import Callable, Iterable, Mapping

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.catalog.operations import OPERATIONS, Operation, find_model
from probserve.engine.options import read_options
from probserve.engine.plan import Plan, make_plan
from probserve.engine.runner import Result
from probserve.errors import InvalidInput, clipped, unknown_name
from probserve.formats import open_inference
from probserve.limits import Limits
from probserve.server.pipeline import Endpoint, Pipeline, reply_fields
from probserve.server.reply import Reply
from probserve.server.upload import header_number
from probserve.tensors import Shape

_VERSION = "1"
_PLATFORM = "probserve"


def routes(pipeline: Pipeline, release: str) -> list[Route]:
    server = {"name": "probserve", "version": release, "extensions": ["binary_tensor_data"]}
    index = [{"name": name, "version": _VERSION, "state": "READY"} for name in OPERATIONS]
    per_model = [
        route
        for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}")
        for route in (
            Route(f"{model}/infer", Endpoint(pipeline, _InferExchange), methods=["POST"]),
            _describing(model, lambda path: _metadata(_model(path))),
            _describing(f"{model}/config", lambda path: _configuration(_model(path))),
            _describing(f"{model}/ready", lambda path: {"name": _model(path).name, "ready": True}),
        )
    ]
    return [
        *per_model,
        _describing("/v2", lambda _: server),
        _describing("/v2/health/live", lambda _: {"live": True}),
        _describing("/v2/health/ready", lambda _: {"ready": True}),
        _describing("/v2/repository/index", lambda _: index, method="POST"),
    ]


def _describing(
    path: str, describe: Callable[[Mapping[str, str]], object], method: str = "GET"
) -> Route:
    async def endpoint(request: Request) -> Response:
        return JSONResponse(describe(request.path_params))

    return Route(path, endpoint, methods=[method])


def _model(path: Mapping[str, str]) -> Operation:
    operation = find_model(path["model"])
    if path.get("version", _VERSION) != _VERSION:
        raise unknown_name("version", path["version"], [_VERSION])
    return operation


def _output_names(operation: Operation, include_value: bool, wrt: Iterable[str]) -> list[str]:
    return [operation.value_name] * include_value + [f"grad_{name}" for name in wrt]


def _all_outputs(operation: Operation) -> list[str]:
    return _output_names(operation, True, operation.input_names * operation.with_gradients)


def _metadata(operation: Operation) -> dict[str, object]:
    """The protocol cannot say "any rank, any float", so this gives the commonest case."""

    def tensors(names: Iterable[str]) -> list[object]:
        return [{"name": name, "datatype": "FP64", "shape": [-1]} for name in names]

    return {
        "name": operation.name,
        "versions": [_VERSION],
        "platform": _PLATFORM,
        "inputs": tensors(operation.tensors),
        "outputs": tensors(_all_outputs(operation)),
    }


def _configuration(operation: Operation) -> dict[str, object]:
    def tensor(name: str) -> dict[str, object]:
        return {"name": name, "data_type": "TYPE_FP64", "dims": [-1]}

    return {
        "name": operation.name,
        "platform": _PLATFORM,
        "max_batch_size": 0,
        "input": [
            tensor(name) | {"optional": name not in operation.input_names}
            for name in operation.tensors
        ],
        "output": [tensor(name) for name in _all_outputs(operation)],
    }


class _InferExchange:
    _id: str | None
    _is_binary: dict[str, bool]  # for each output that the reply will hold, in order

    def __init__(self, path: Mapping[str, str], headers: Mapping[str, str], limits: Limits) -> None:
        self._operation = _model(path)
        self._limits = limits
        self._header_length = header_number(headers, open_inference.HEADER_LENGTH)
        self.body_limit = "max_text_body" if self._header_length is None else "max_binary_body"

    def decode(self, body: memoryview) -> Plan:
        operation = self._operation
        request = open_inference.read_request(body, self._header_length, self._limits)
        for name, option in operation.options.items():
            if option.is_list and isinstance(listed := request.parameters.get(name), str):
                items = map(str.strip, listed.split(",", len(operation.tensors)))
                request.parameters[name] = [item for item in items if item]
        plan = make_plan(operation, request.inputs, read_options(operation, request.parameters))

        available = _output_names(operation, plan.options.include_value, plan.wrt)
        for name in request.outputs.keys() - available:
            raise InvalidInput(
                f"There is no output '{clipped(name)}'. This request has: {', '.join(available)}.",
                field="outputs",
            )
        self._id = request.id
        self._is_binary = request.outputs or dict.fromkeys(available, request.binary_by_default)
        # What was not asked for is not computed.
        plan.options.include_value = operation.value_name in self._is_binary
        plan.wrt = tuple(name for name in plan.wrt if f"grad_{name}" in self._is_binary)
        return plan

    def json_shapes(self, plan: Plan) -> list[Shape]:
        names = _output_names(plan.operation, plan.options.include_value, plan.wrt)
        shapes = zip(names, plan.output_shapes, strict=True)
        return [shape for name, shape in shapes if not self._is_binary[name]]

    def encode(self, plan: Plan, result: Result) -> Reply:
        arrays = {f"grad_{name}": gradient for name, gradient in result.gradients.items()}
        if result.value is not None:
            arrays[plan.operation.value_name] = result.value
        fields = {
            "model_name": plan.operation.name,
            "model_version": _VERSION,
            **({} if self._id is None else {"id": self._id}),
            "parameters": reply_fields(plan, result),
        }
        outputs = {name: (arrays[name], is_binary) for name, is_binary in self._is_binary.items()}
        parts = open_inference.write_reply(fields, outputs)
        if len(parts) == 1:
            return Reply(parts)
        headers = {open_inference.HEADER_LENGTH: str(len(parts[0]))}
        return Reply(parts, media_type="application/octet-stream", headers=headers)
