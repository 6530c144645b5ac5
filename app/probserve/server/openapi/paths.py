"""The routes, with their examples and refusals."""

from collections.abc import Iterator

from probserve.engine.operation import Operation
from probserve.engine.runner import Engine
from probserve.formats.open_inference import WARNING_HEADER
from probserve.server import problems
from probserve.server.openapi import examples
from probserve.server.openapi.schemas import BOOLEAN, SIZE, STRING, Schema, named, one_of, title
from probserve.server.routes import csv
from probserve.server.routes.status import DRAINING, WELL
from probserve.tables import request as tables

# No call that follows the document meets 405 or 500.
_REFUSALS = {
    400: "Unreadable",
    401: "Unauthorized",
    404: "Unknown",
    408: "Stalled",
    413: "TooLarge",
    415: "UnknownEncoding",
    422: "Invalid",
    503: "Unavailable",
}
_REFUSED = {str(status): named(name, "responses") for status, name in _REFUSALS.items()}
# Generators make a file upload of this. openapi-python-client drops a route that takes text/csv.
_UPLOAD = "application/octet-stream"


def refusals() -> dict[str, Schema]:
    described = {}
    for status, name in _REFUSALS.items():
        kinds = {
            error.code: kind for error, kind in problems.KINDS.items() if kind.status == status
        }
        text = " ".join(f"`{code}`: {kind.title}." for code, kind in kinds.items())
        code, kind = next(iter(kinds.items()))
        example = {"type": code, "title": kind.title, "status": status, "detail": "..."}
        described[name] = _body(text, named("Problem"), problems.MEDIA_TYPE, example=example)
    wait = {"description": "The seconds to wait before trying again.", "schema": STRING}
    described[_REFUSALS[503]]["headers"] = {"Retry-After": wait}
    return described


def in_json(operation: Operation, engine: Engine | None) -> Schema:
    sent, answer = examples.in_json(operation, engine)
    name = operation.name
    request = _body("The inputs and options.", named(title(name, "request")), example=sent)
    reply = _body("The results.", named(title(name, "reply")), example=answer)
    return _post(_heading(name, operation.summary, operation.family.name), request, reply)


def in_csv(operation: Operation, engine: Engine | None) -> Schema:
    query, table, answer = examples.in_csv(operation, engine)
    heading = _heading(f"csv_{operation.name}", operation.summary, "csv")
    heading["description"] = (
        "Each input is a column's name or a number. "
        "One that is needed defaults to the column of its own name."
    )
    heading["parameters"] = [
        {"name": name, "in": "query", "description": meaning, "schema": schema}
        | ({"example": query[name]} if name in query else {})
        for name, meaning, schema in _parameters(operation)
    ]
    file = "A CSV file with a row of column names, sent as any media type."
    request = _body(file, STRING | {"format": "binary"}, _UPLOAD, example=table)
    is_by_group = tables.is_by_group(operation)
    rows = "A row for each group." if is_by_group else "The rows, with their results."
    reply = _body(rows, STRING, csv.MEDIA_TYPE, example=answer)
    fields = dict.fromkeys(operation.totals, SIZE) | dict.fromkeys(("dtype", "device"), STRING)
    reply["headers"] = {csv.header_of(name): {"schema": schema} for name, schema in fields.items()}
    reply["headers"][WARNING_HEADER] = {"schema": STRING}
    return _post(heading, request, reply)


def _parameters(operation: Operation) -> Iterator[tuple[str, str, Schema]]:
    if tables.takes_a_formula(operation):
        yield tables.FORMULA, tables.FORMULA_MEANING, STRING
    for name in tables.inputs_of(operation):
        yield name, tables.describe_input(operation, name), STRING
    for name, option in tables.options_of(operation).items():
        schema = {"choice": one_of(option.choices), "list": STRING}.get(option.kind, BOOLEAN)
        if option.kind != "fraction":  # it is for predictions, which take a second table
            yield name, option.meaning, SIZE if option.kind == "count" else schema


def of_status() -> dict[str, Schema]:
    info = _body("The description.", named("Info"))
    metrics = _body("In Prometheus's text format.", STRING, "text/plain")
    well = _body("Yes.", named("Health"), example=WELL)
    draining = _body("It is shutting down.", named("Health"), example=DRAINING)
    return {
        "/v1/info": _get("info", "Version, devices, limits and operations", {"200": info}),
        "/metrics": _get("metrics", "Counts and timings", {"200": metrics}),
        "/healthz": _get("healthz", "Whether it is alive", {"200": well}, is_public=True),
        "/readyz": _get(
            "readyz", "Whether it takes requests", {"200": well, "503": draining}, is_public=True
        ),
    }


def _heading(name: str, summary: str, tag: str) -> Schema:
    return {"operationId": name, "summary": summary, "tags": [tag]}


def _post(heading: Schema, request: Schema, reply: Schema) -> Schema:
    bodies = {"requestBody": request | {"required": True}, "responses": {"200": reply, **_REFUSED}}
    return {"post": heading | bodies}


def _get(name: str, summary: str, responses: Schema, *, is_public: bool = False) -> Schema:
    get = _heading(name, summary, "status")
    if is_public:
        return {"get": get | {"security": [], "responses": responses}}
    return {"get": get | {"responses": responses | {"401": _REFUSED["401"]}}}


def _body(
    text: str, schema: Schema, media_type: str = "application/json", example: object = None
) -> Schema:
    shown = {"example": example} if example else {}
    return {"description": text, "content": {media_type: {"schema": schema, **shown}}}
