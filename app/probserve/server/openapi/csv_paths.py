"""The CSV routes."""

from probserve.engine.operation import Operation
from probserve.fields import Option
from probserve.server.openapi import examples
from probserve.server.openapi.notation import BOOLEAN, SIZE, STRING, Schema, body, one_of
from probserve.server.openapi.paths import post
from probserve.server.routes import csv
from probserve.tables.request import describe_input, inputs_of, is_by_group, options_of

# Generators make a file upload of this. openapi-python-client drops a route that takes text/csv.
_UPLOAD = "application/octet-stream"
_FILE = STRING | {"format": "binary"}


def in_csv() -> dict[str, Schema]:
    return {csv.path_of(operation): _post(operation) for operation in csv.operations()}


def _post(operation: Operation) -> Schema:
    table = "A CSV file with a row of column names, sent as any media type."
    rows = "A row for each group." if is_by_group(operation) else "The rows, with their results."
    fields = dict.fromkeys(operation.totals, SIZE) | dict.fromkeys(
        ("dtype", "device", csv.WARNING), STRING
    )
    headers = {csv.header_of(name): {"schema": schema} for name, schema in fields.items()}
    return post(
        f"csv_{operation.name}",
        operation.summary,
        "csv",
        request=body(table, _FILE, _UPLOAD, example=examples.csv_request(operation)),
        reply=body(rows, STRING, csv.MEDIA_TYPE) | {"headers": headers},
        description="Each input is a column's name or a number, by default the column of its name.",
        parameters=[
            *(_input(operation, name) for name in inputs_of(operation)),
            *map(_option, options_of(operation).values()),
        ],
    )


def _in_query(name: str, meaning: str, schema: Schema) -> Schema:
    return {"name": name, "in": "query", "description": meaning, "schema": schema}


def _input(operation: Operation, name: str) -> Schema:
    parameter = _in_query(name, describe_input(operation, name), STRING)
    if example := examples.csv_query(operation).get(name):
        parameter["example"] = example
    return parameter


def _option(option: Option) -> Schema:
    schema = one_of(option.choices) if option.choices else BOOLEAN
    return _in_query(option.name, option.meaning, schema)
