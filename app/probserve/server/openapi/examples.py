"""Each operation's example request, and the reply that its route really gives to it."""

import copy
import json
from collections.abc import Callable
from urllib.parse import urlencode

from probserve.backends import factory
from probserve.backends.protocol import Cancellation, CpuBackend
from probserve.engine.operation import Operation
from probserve.engine.runner import Engine
from probserve.families import OPERATIONS
from probserve.limits import Limits
from probserve.server.exchange import Exchange, Head
from probserve.server.openapi.notation import Schema
from probserve.server.resources.kept_tensors import KeptInputs, KeptTensors
from probserve.server.routes import csv, v1


def json_request(operation: Operation) -> Schema:
    inputs = (operation.tensors[name] for name in operation.required)
    tensors = {
        each.name: {"shape": each.example_shape if each.example[1:] else (), "data": each.example}
        for each in inputs
    }
    return tensors | _example_options(operation)


def _example_options(operation: Operation) -> Schema:
    options = operation.options.values()
    return {each.name: each.example for each in options if each.example is not None}


def csv_query(operation: Operation) -> Schema:
    """Only the columns of a vector or a design need naming. A formula would need an extra."""
    columns = {name: [*_columns(operation, name)] for name in operation.required}
    lists = {name: ",".join(each) for name, each in columns.items() if each != [name]}
    return lists | _example_options(operation)


def csv_request(operation: Operation) -> str:
    columns: dict[str, tuple[float, ...]] = {}
    for name in operation.required:
        columns |= _columns(operation, name)
    length = max(map(len, columns.values()))
    rows = ([each[row % len(each)] for each in columns.values()] for row in range(length))
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows), ""])


def with_replies(document: Schema, cpu: CpuBackend) -> Schema:
    """A copy of the document in which each route has its reply to the example."""
    document, engine = copy.deepcopy(document), Engine(factory.only(cpu))

    def answer(path: str, exchange: Exchange, body: str, read: Callable[[str], object]) -> None:
        job = exchange.decode(memoryview(body.encode()))
        reply = b"".join(exchange.encode(job, engine.run(job)).parts)
        [content] = document["paths"][path]["post"]["responses"]["200"]["content"].values()
        content["example"] = read(reply.decode())

    for each in OPERATIONS.values():
        in_json = v1.JsonExchange(each.family.name, each.with_gradients, _head(each, {}))
        answer(v1.path_of(each), in_json, json.dumps(json_request(each)), json.loads)
    for each in csv.operations():
        in_csv = csv.CsvExchange(each.family.name, _head(each, csv_query(each)))
        answer(csv.path_of(each), in_csv, csv_request(each), str)
    return document


def _columns(operation: Operation, name: str) -> dict[str, tuple[float, ...]]:
    entry = operation.tensors[name]
    if not (operation.has_components or entry.example_rows):
        return {name: entry.example}
    width = entry.example_shape[-1]
    return {f"{name}{column + 1}": entry.example[column::width] for column in range(width)}


def _head(operation: Operation, query: Schema) -> Head:
    path, none_kept = {"subject": operation.subject}, KeptInputs(KeptTensors(0), caller=0)
    return Head(path, {}, urlencode(query).encode(), Limits(), 1, none_kept, Cancellation())
