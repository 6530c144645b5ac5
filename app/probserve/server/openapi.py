"""The OpenAPI document, made from the catalog.

Generators trip on unions, recursive lists and schema defaults. So it publishes only the object
form of a tensor, and gives defaults in prose.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from probserve.catalog.inputs import Input, Option
from probserve.catalog.operations import OPERATIONS, Operation
from probserve.limits import Limits
from probserve.server import problems
from probserve.server.v1 import path_of
from probserve.tensors import NON_FINITE

Schema = dict[str, Any]

_STRING = {"type": "string"}
_INTEGER = {"type": "integer", "format": "int64"}
_BOOLEAN = {"type": "boolean"}
_ELEMENT = {
    "if": _STRING,
    "then": {"enum": list(NON_FINITE)},
    "else": {"type": "number", "format": "double"},
}


@functools.cache
def document(release: str) -> Schema:
    paths = {
        "/v1/info": _get("info", "Version, devices, limits and operations", "Info"),
        "/healthz": _get("healthz", "Whether the process is alive", "Health"),
        "/readyz": _get("readyz", "Whether it takes requests", "Health"),
    }
    schemas = _shared_schemas()
    for operation in OPERATIONS.values():
        title = _title(operation.name)
        schemas[f"{title}Request"] = _request(operation)
        schemas[f"{title}Reply"] = _reply(operation)
        for field, tensors in _holders(operation).items():
            schemas[_holder_title(operation, field)] = _object(tensors, required=())
        paths[path_of(operation)] = _post(operation, title)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "probserve",
            "version": release,
            "description": "Probability densities and their gradients, for batches of samples.",
            "license": {"name": "Apache-2.0"},
        },
        "paths": paths,
        "components": {"schemas": schemas},
    }


def _title(name: str) -> str:
    return name.title().replace("_", "")


def _holder_title(operation: Operation, field: str) -> str:
    return _title(f"{operation.family}_{operation.subject}_{field}")


def _holders(operation: Operation) -> dict[str, Schema]:
    """The reply's fields that hold tensors by name."""
    holders: dict[str, Schema] = {}
    for output in operation.outputs:
        if output.within:
            holders.setdefault(output.within, {})[output.key] = _named("Tensor")
    return holders


def _named(schema: str) -> Schema:
    return {"$ref": f"#/components/schemas/{schema}"}


def _list_of(items: Mapping[str, Any]) -> Schema:
    return {"type": "array", "items": items}


def _object(properties: Mapping[str, Any], required: Iterable[str] | None = None) -> Schema:
    names = list(properties if required is None else required)
    return {"type": "object", "properties": properties} | ({"required": names} if names else {})


def _body(description: str, schema: str, media_type: str = "application/json") -> Schema:
    return {"description": description, "content": {media_type: {"schema": _named(schema)}}}


def _get(name: str, summary: str, schema: str) -> Schema:
    responses = {"200": _body(summary, schema)}
    return {
        "get": {"operationId": name, "summary": summary, "tags": ["status"], "responses": responses}
    }


def _post(operation: Operation, title: str) -> Schema:
    request: Schema = _body("The inputs and options.", f"{title}Request") | {"required": True}
    request["content"]["application/json"]["example"] = {
        entry.name: {"shape": list(entry.example_shape), "data": list(entry.example)}
        for entry in operation.inputs
        if entry.name in operation.required
    }
    refusals = {
        str(status): _body(description, "Problem", problems.MEDIA_TYPE)
        for status, description in ((400, "Unreadable."), (413, "Over a limit."), (422, "Invalid."))
    }
    return {
        "post": {
            "operationId": operation.name,
            "summary": operation.summary,
            "tags": [operation.family],
            "requestBody": request,
            "responses": {"200": _body("The results.", f"{title}Reply"), **refusals},
        }
    }


def _input(entry: Input) -> Schema:
    domain = f" Must be {entry.domain.text}." if entry.domain else ""
    order = f" Must be greater than {entry.exceeds}." if entry.exceeds else ""
    integers = f" Must be {entry.integer_domain.text}." if entry.integer_domain else ""
    return _named("Tensor") | {"description": entry.meaning + domain + order + integers}


def _option(option: Option) -> Schema:
    one: Schema = {**_STRING, "enum": list(option.choices)} if option.choices else _BOOLEAN
    if option.kind == "count":
        one = _INTEGER | {"minimum": 0}
    return (_list_of(one) if option.kind == "list" else one) | {"description": option.meaning}


def _request(operation: Operation) -> Schema:
    properties = {name: _input(entry) for name, entry in operation.tensors.items()}
    properties |= {name: _option(option) for name, option in operation.options.items()}
    return _object(properties, operation.required) | {"additionalProperties": False}


def _reply(operation: Operation) -> Schema:
    always: Schema = {"dtype": _STRING, "device": _STRING}
    always |= dict.fromkeys(operation.totals, _INTEGER)
    always |= {field: _named(_holder_title(operation, field)) for field in _holders(operation)}
    values = {output.key: _named("Tensor") for output in operation.outputs if not output.within}
    return _object(values | always, required=always if operation.with_gradients else None)


def _shared_schemas() -> dict[str, Schema]:
    tensor = {"shape": _list_of(_INTEGER | {"minimum": 0}), "data": _list_of(_ELEMENT)}
    problem = {"type": _STRING, "title": _STRING, "status": _INTEGER, "detail": _STRING}
    names = _list_of(_STRING)
    operation = {"name": _STRING, "path": _STRING, "dtypes": names, "devices": names}
    limits = {
        each.name: _INTEGER if each.type is int else {"type": "number"} for each in fields(Limits)
    }
    return {
        "Tensor": _object(tensor, ["data"])
        | {
            "description": "Flat and row-major. Without a shape, it is a vector.",
            "additionalProperties": False,
        },
        "Problem": _object(problem | {"field": _STRING, "index": _list_of(_INTEGER)}, problem),
        "Health": _object({"status": _STRING}),
        "Info": _object(
            {
                "version": _STRING,
                "cpu": _object({"backend": _STRING, "isa": _STRING, "threads": _INTEGER}),
                "gpu": _object(
                    {"available": _BOOLEAN, "name": _STRING, "reason": _STRING}, ["available"]
                ),
                "limits": _object(limits),
                "operations": _list_of(_object(operation)),
            }
        ),
    }
