"""Short ways to write JSON Schema and OpenAPI."""

from collections.abc import Iterable, Mapping
from typing import Any

Schema = dict[str, Any]

STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer", "format": "int64"}
SIZE: Schema = INTEGER | {"minimum": 0}
NUMBER: Schema = {"type": "number", "format": "double"}
BOOLEAN: Schema = {"type": "boolean"}


def named(name: str, section: str = "schemas") -> Schema:
    return {"$ref": f"#/components/{section}/{name}"}


def described(schema: Schema, description: str) -> Schema:
    return schema | {"description": description}


def one_of(choices: Iterable[str]) -> Schema:
    return STRING | {"enum": list(choices)}


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def or_null(schema: Schema) -> Schema:
    """A nullable schema, in the two forms that generators read as a plain optional field."""
    if "$ref" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    return schema | {"type": [schema["type"], "null"]}


def record(properties: Mapping[str, Schema], required: Iterable[str] | None = None) -> Schema:
    """An object's schema. By default, every property is required."""
    names = list(properties if required is None else required)
    return {"type": "object", "properties": properties} | ({"required": names} if names else {})


def closed(schema: Schema) -> Schema:
    """Forbids other properties. For requests only, as a later server may add to its replies."""
    return schema | {"additionalProperties": False}


def body(
    description: str, schema: Schema, media_type: str = "application/json", **more: object
) -> Schema:
    return {"description": description, "content": {media_type: {"schema": schema, **more}}}
