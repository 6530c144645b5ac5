"""The /v1/csv routes, as the OpenAPI document describes them."""

from collections.abc import Mapping
from typing import Any

from probserve.catalog.inputs import Option
from probserve.catalog.operations import OPERATIONS, Operation
from probserve.server.csv import MEDIA_TYPE, header_of, path_of
from probserve.tables.request import FAMILIES, describe_input, options_of

Schema = dict[str, Any]

_STRING = {"type": "string"}
_TABLE = {"schema": _STRING}


def paths(refusals: Mapping[str, Schema]) -> dict[str, Schema]:
    """`refusals` are the responses, by status, that every operation may give."""
    return {
        path_of(operation): {"post": _post(operation, refusals)}
        for operation in OPERATIONS.values()
        if operation.family in FAMILIES and not operation.with_gradients
    }


def _post(operation: Operation, refusals: Mapping[str, Schema]) -> Schema:
    is_summary = operation.sums_observations
    reply = {
        "description": "A row for each group." if is_summary else "The rows, each with a density.",
        "headers": {header_of(name): {"schema": {"type": "integer"}} for name in operation.totals}
        | {header_of(name): {"schema": _STRING} for name in ("dtype", "device")},
        "content": {MEDIA_TYPE: _TABLE},
    }
    return {
        "operationId": f"csv_{operation.name}",
        "summary": operation.summary,
        "description": "Each input is a column's name or a number, by default the column of its "
        "own name.",
        "tags": ["csv"],
        "parameters": [
            *(_input(operation, name) for name in operation.tensors),
            *map(_option, options_of(operation).values()),
        ],
        "requestBody": {
            "description": "A table with a row of column names.",
            "required": True,
            "content": {MEDIA_TYPE: _TABLE | {"example": _example_table(operation)}},
        },
        "responses": {"200": reply, **refusals},
    }


def _input(operation: Operation, name: str) -> Schema:
    described = {"name": name, "in": "query", "description": describe_input(operation, name)}
    if operation.has_components and name in operation.required:
        described["example"] = ",".join(_example_columns(operation, name))
    return described | {"schema": _STRING}


def _option(option: Option) -> Schema:
    schema = {**_STRING, "enum": list(option.choices)} if option.choices else {"type": "boolean"}
    return {"name": option.name, "in": "query", "description": option.meaning, "schema": schema}


def _example_columns(operation: Operation, name: str) -> dict[str, tuple[float, ...]]:
    values = operation.tensors[name].example
    if operation.has_components:
        return {f"{name}{number}": (value,) for number, value in enumerate(values, 1)}
    return {name: values}


def _example_table(operation: Operation) -> str:
    columns: dict[str, tuple[float, ...]] = {}
    for name in operation.required:
        columns |= _example_columns(operation, name)
    length = max(map(len, columns.values()))
    rows = ([str(each[row % len(each)]) for each in columns.values()] for row in range(length))
    return "".join(",".join(row) + "\n" for row in (list(columns), *rows))
