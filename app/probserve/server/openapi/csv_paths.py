"""The CSV routes."""

from collections.abc import Iterator

from probserve.engine.operation import Operation
from probserve.formats.open_inference import WARNING_HEADER
from probserve.server.openapi import examples
from probserve.server.openapi.notation import BOOLEAN, SIZE, STRING, Schema, body, one_of
from probserve.server.openapi.paths import post
from probserve.server.routes import csv
from probserve.tables.request import (
    FORMULA,
    FORMULA_MEANING,
    describe_input,
    inputs_of,
    is_by_group,
    options_of,
    takes_a_formula,
)

# Generators make a file upload of this. openapi-python-client drops a route that takes text/csv.
_UPLOAD = "application/octet-stream"
_FILE = STRING | {"format": "binary"}


def in_csv() -> dict[str, Schema]:
    return {csv.path_of(operation): _post(operation) for operation in csv.operations()}


def _post(operation: Operation) -> Schema:
    table = "A CSV file with a row of column names, sent as any media type."
    rows = "A row for each group." if is_by_group(operation) else "The rows, with their results."
    fields = dict.fromkeys(operation.totals, SIZE) | dict.fromkeys(("dtype", "device"), STRING)
    headers = {csv.header_of(name): {"schema": schema} for name, schema in fields.items()}
    headers[WARNING_HEADER] = {"schema": STRING}
    query = examples.csv_query(operation)
    return post(
        f"csv_{operation.name}",
        operation.summary,
        "csv",
        request=body(table, _FILE, _UPLOAD, example=examples.csv_request(operation)),
        reply=body(rows, STRING, csv.MEDIA_TYPE) | {"headers": headers},
        description=(
            "Each input is a column's name or a number. "
            "One that is needed defaults to the column of its own name."
        ),
        parameters=[_in_query(*each, query.get(each[0])) for each in _parameters(operation)],
    )


def _parameters(operation: Operation) -> Iterator[tuple[str, str, Schema]]:
    if takes_a_formula(operation):
        yield FORMULA, FORMULA_MEANING, STRING
    for name in inputs_of(operation):
        yield name, describe_input(operation, name), STRING
    for name, option in options_of(operation).items():
        schema = one_of(option.choices) if option.choices else BOOLEAN
        if option.kind != "fraction":  # it is for predictions, which take a second table
            yield name, option.meaning, SIZE if option.kind == "count" else schema


def _in_query(name: str, meaning: str, schema: Schema, example: object) -> Schema:
    parameter = {"name": name, "in": "query", "description": meaning, "schema": schema}
    return parameter if example is None else parameter | {"example": example}
