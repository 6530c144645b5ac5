"""The /v2 routes: each operation as a model of the Open Inference Protocol."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.engine.arguments import refuse_rounded_operands
from probserve.engine.collections import particular
from probserve.engine.operation import Operation
from probserve.engine.options import read_options
from probserve.engine.plan import Job, Result
from probserve.engine.planning import make_job
from probserve.errors import InvalidInput, clipped, unknown_name
from probserve.families import OPERATIONS, find_model
from probserve.formats import open_inference
from probserve.formats.open_inference import REF_PREFIX, InferRequest
from probserve.server.exchange import Head, TensorExchange
from probserve.server.http.headers import header_number
from probserve.server.http.reply import Reply
from probserve.server.pipeline import Pipeline

_VERSION = "1"
_PLATFORM = "probserve"
_MOST_LISTED = 4096


def routes(pipeline: Pipeline, release: str) -> list[Route]:
    server = {"name": "probserve", "version": release, "extensions": ["binary_tensor_data"]}
    index = [{"name": name, "version": _VERSION, "state": "READY"} for name in OPERATIONS]
    found = [
        _describing("/v2", lambda _: server),
        _describing("/v2/repository/index", lambda _: index, method="POST"),
    ]
    for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        found += [
            pipeline.route(f"{model}/infer", _InferExchange),
            _describing(model, lambda path: _metadata(_model(path))),
            _describing(f"{model}/config", lambda path: _configuration(_model(path))),
            _describing(f"{model}/ready", lambda path: {"name": _model(path).name, "ready": True}),
        ]
    return found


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


def _datatypes(operation: Operation) -> tuple[dict[str, str], dict[str, str]]:
    """The usual datatype of each input and output. The protocol cannot say "any float"."""
    return (
        {name: "INT64" if name == operation.index else "FP64" for name in operation.tensors},
        {each.name: "INT64" if each.is_integer else "FP64" for each in operation.outputs_with({})},
    )


def _metadata(operation: Operation) -> dict[str, object]:
    inputs, outputs = (
        [{"name": name, "datatype": datatype, "shape": [-1]} for name, datatype in tensors.items()]
        for tensors in _datatypes(operation)
    )
    model = {"name": operation.name, "versions": [_VERSION], "platform": _PLATFORM}
    return {**model, "inputs": inputs, "outputs": outputs}


def _configuration(operation: Operation) -> dict[str, object]:
    inputs, outputs = (
        [{"name": name, "data_type": f"TYPE_{kind}", "dims": [-1]} for name, kind in each.items()]
        for each in _datatypes(operation)
    )
    marked = [{**each, "optional": each["name"] not in operation.required} for each in inputs]
    model = {"name": operation.name, "platform": _PLATFORM, "max_batch_size": 0}
    return {**model, "input": marked, "output": outputs}


class _InferExchange(TensorExchange):
    _id: str | None
    _is_binary: dict[str, bool]  # for each output that the reply will hold, in order

    def __init__(self, head: Head) -> None:
        super().__init__(_model(head.path), head)
        self._header_length = header_number(head.headers, open_inference.HEADER_LENGTH)
        self.body_limit = "max_text_body" if self._header_length is None else "max_binary_body"

    def text_of(self, body: memoryview) -> memoryview:
        return open_inference.header_of(body, self._header_length, self._head.limits)

    def decode(self, body: memoryview) -> Job:
        operation, head = self._operation, self._head
        request = open_inference.read_request(body, self._header_length, head.limits, head.threads)
        for name, option in operation.options.items():
            if option.kind == "list" and isinstance(listed := request.parameters.get(name), str):
                items = map(str.strip, listed.split(",", _MOST_LISTED))
                request.parameters[name] = [item for item in items if item]
        if operation.collections:
            operation = self._particular(request)
        for name in operation.tensors:
            if (ref := request.parameters.pop(REF_PREFIX + name, None)) is not None:
                if name in request.inputs:
                    raise InvalidInput(f"Send {name} or {REF_PREFIX}{name}, not both.", field=name)
                request.inputs[name] = self._head.kept_inputs.borrow(name, ref)
        job = make_job(operation, request.inputs, read_options(operation, request.parameters))
        if job.plan.options["dtype"] is None:
            signature = tuple((name, each.shape, each.dtype) for name, each in job.arrays.items())
            refuse_rounded_operands(operation, job.arrays, job.arrays, signature)

        available = job.plan.outputs
        if unknown := [clipped(name) for name in request.outputs if name not in available]:
            raise InvalidInput(
                f"There is no output '{unknown[0]}'. This request has: {', '.join(available)}.",
                field="outputs",
            )
        self._id = request.id
        self._is_binary = request.outputs or dict.fromkeys(available, request.binary_by_default)
        if len(self._is_binary) < len(available):  # what was not asked for is not computed
            wanted = {name: shape for name, shape in available.items() if name in self._is_binary}
            job.plan = replace(job.plan, outputs=wanted)
        return job

    def _particular(self, request: InferRequest) -> Operation:
        """Also renames any input that has the name of an option."""
        refs = (n.removeprefix(REF_PREFIX) for n in request.parameters if n.startswith(REF_PREFIX))
        names = {"": [*request.inputs, *refs]}
        operation, keys = particular(self._operation, request.parameters, names, self._head.limits)
        request.inputs = {keys["", name]: array for name, array in request.inputs.items()}
        return operation

    def encoding_bytes(self, job: Job) -> int:
        in_json = (shape for name, shape in job.plan.outputs.items() if not self._is_binary[name])
        return self._json_bytes(in_json)

    def encode(self, job: Job, result: Result) -> Reply:
        refs = {REF_PREFIX + name: ref for name, ref in self._head.kept_inputs.refs(job).items()}
        fields = {
            "model_name": job.plan.operation.name,
            "model_version": _VERSION,
            **({} if self._id is None else {"id": self._id}),
            "parameters": result.fields | refs,
        }
        outputs = {name: result.tensors[name] for name in self._is_binary}
        in_binary = [name for name in outputs if self._is_binary[name]]
        header, binary = open_inference.write_reply(fields, outputs, in_binary)
        if not binary:
            return Reply(header)
        headers = {open_inference.HEADER_LENGTH: str(sum(map(len, header)))}
        return Reply([*header, *binary], media_type="application/octet-stream", headers=headers)
