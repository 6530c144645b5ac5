"""Each operation's example request, and the reply that its route really gives to it."""

import json
from typing import Any
from urllib.parse import urlencode

from probserve.engine.operation import Operation
from probserve.engine.runner import Engine
from probserve.errors import DeviceUnavailable
from probserve.server.exchange import Head
from probserve.server.routes import csv, v1


def in_json(operation: Operation, engine: Engine | None) -> tuple[object, object]:
    """The request, and the reply if there is an engine that can give one."""
    inputs = (operation.tensors[name] for name in operation.required)
    request = {each.name: _tensor(each.example, each.example_shape) for each in inputs}
    request |= _options(operation)
    for each in operation.collections:
        request[each.name] = {name: _tensor(n, (len(n),)) for name, n in each.example.items()}
    head = Head({"subject": operation.subject})
    exchange = v1.JsonExchange(operation.family.name, operation.with_gradients, head)
    try:
        return request, engine and json.loads(_reply(exchange, json.dumps(request), engine))
    except DeviceUnavailable:
        return request, None


def _tensor(numbers: tuple[float, ...], shape: tuple[int, ...]) -> dict[str, Any]:
    return {"shape": shape if numbers[1:] else (), "data": numbers}


def in_csv(operation: Operation, engine: Engine | None) -> tuple[dict[str, Any], str, object]:
    """The query, the table and the reply. A formula would need an extra, so there is none."""
    columns: dict[str, tuple[float, ...]] = {}
    query = _options(operation)
    for name in operation.required:
        entry = operation.tensors[name]
        if operation.has_components or entry.example_rows:  # only then do columns need naming
            width = entry.example_shape[-1]
            own = {f"{name}{i + 1}": entry.example[i::width] for i in range(width)}
            columns, query[name] = columns | own, ",".join(own)
        else:
            columns[name] = entry.example
    length = max(map(len, columns.values()))
    rows = ([each[row % len(each)] for each in columns.values()] for row in range(length))
    table = "\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows), ""])
    head = Head({"subject": operation.subject}, query=urlencode(query).encode())
    exchange = csv.CsvExchange(operation.family.name, head)
    return query, table, engine and _reply(exchange, table, engine)


def _options(operation: Operation) -> dict[str, Any]:
    options = operation.options.values()
    return {each.name: each.example for each in options if each.example is not None}


def _reply(exchange: v1.JsonExchange | csv.CsvExchange, body: str, engine: Engine) -> str:
    job = exchange.decode(memoryview(body.encode()))
    return b"".join(exchange.encode(job, engine.run(job)).parts).decode()
