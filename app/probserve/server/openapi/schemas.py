"""The named schemas, each of which becomes a class in a generated client."""

import re
from typing import Any

from pydantic import BaseModel

from probserve.engine.operation import Operation
from probserve.fields import (
    DEVICES,
    FLOAT_DTYPES,
    INFORMATION,
    INTEGER_DTYPES,
    TESTS,
    Input,
    Option,
    Role,
)
from probserve.server import models, problems
from probserve.server.openapi.notation import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    SIZE,
    STRING,
    Schema,
    closed,
    described,
    list_of,
    named,
    one_of,
    or_null,
    record,
)
from probserve.tensors import NON_FINITE

# A union of a number and a string would break generators. They pass over this, as "anything".
_ELEMENT = {"if": STRING, "then": {"enum": list(NON_FINITE)}, "else": NUMBER}
_ENUMS = {
    FLOAT_DTYPES: "FloatDtype",
    FLOAT_DTYPES + INTEGER_DTYPES: "Dtype",
    DEVICES: "Device",
    INFORMATION: "Information",
    TESTS: "TestStatistic",
}
_SCALARS = {each["type"]: each for each in (STRING, INTEGER, NUMBER, BOOLEAN)}
_TOTALS = {
    "outside_support": "How many samples lay outside the support.",
    "missing": "How many observations were NaN, and so were dropped.",
    "seed": "The seed that gives these draws again.",
}


def title(*words: str) -> str:
    return "_".join(words).title().replace("_", "")


def meaning(entry: Input) -> str:
    rules = (
        entry.domain and entry.domain.text,
        entry.log_domain and entry.log_domain.text,
        entry.exceeds and f"greater than {entry.exceeds}",
        entry.integer_domain and entry.integer_domain.text,
    )
    shape = " A scalar, or of the sample's rank." if entry.role is Role.PER_OBSERVATION else ""
    return entry.meaning + shape + "".join(f" Must be {rule}." for rule in rules if rule)


def option_schema(option: Option) -> Schema:
    match option.kind:
        case "flag":
            return BOOLEAN
        case "count":
            return SIZE | ({"maximum": option.below - 1} if option.below else {})
        case "fraction":
            return NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1}
        case "choice":
            is_shared = option.choices in _ENUMS
            return named(_ENUMS[option.choices]) if is_shared else one_of(option.choices)
        case "list":
            return list_of(one_of(option.choices))


def of_operation(operation: Operation) -> dict[str, Schema]:
    reply, parts = _reply(operation)
    return {
        title(operation.name, "request"): _request(operation),
        title(operation.name, "reply"): reply,
        **parts,
    }


def _request(operation: Operation) -> Schema:
    properties = {}
    for name, entry in operation.tensors.items():
        tensor = (
            named("TensorInput") if name in operation.required else or_null(named("TensorInput"))
        )
        properties[name] = described(tensor, meaning(entry))
    for name, option in operation.options.items():
        default = " Default: float64." if name == "dtype" else ""
        properties[name] = described(or_null(option_schema(option)), option.meaning + default)
    return closed(record(properties, operation.required))


def _reply(operation: Operation) -> tuple[Schema, dict[str, Schema]]:
    """The reply, and the objects within it by name."""
    tensors = {each.name: described(named("Tensor"), each.meaning) for each in operation.outputs}
    properties = operation.nested(tensors)
    parts = {}
    for field in operation.nested({}):
        name = title(operation.family.name, operation.subject, field)
        parts[name] = record(properties[field], () if "wrt" in operation.options else None)
        properties[field] = named(name)
    properties |= {name: described(SIZE, _TOTALS[name]) for name in operation.totals}
    properties |= {
        "dtype": described(STRING, "The dtype that the inputs were rounded to."),
        "device": described(STRING, "Which device answered: cpu or gpu."),
        "refs": named("Refs"),
    }
    optional = ["refs", *(each.name for each in operation.outputs if each.on_request)]
    optional += [operation.value_name] * operation.with_gradients
    return record(properties, [name for name in properties if name not in optional]), parts


def shared() -> dict[str, Schema]:
    shape, data = list_of(SIZE), list_of(_ELEMENT)
    elements = 'Flat and row-major: numbers, or "NaN", "Infinity" and "-Infinity".'
    tensor_input = {
        "shape": described(or_null(shape), "Default: a vector."),
        "data": described(or_null(data), elements),
        "ref": described(or_null(STRING), "In place of shape and data, an id from a reply's refs."),
    }
    refs = {"type": "object", "additionalProperties": STRING}
    return {
        "Tensor": record({"shape": shape, "data": described(data, elements)}),
        "TensorInput": described(closed(record(tensor_input, ())), "Give either data or ref."),
        "Refs": described(refs, "The id of each input that was named in keep."),
        **_enums(),
        "Problem": _problem(),
        "Health": _of_model(models.Health),
        "Info": _of_model(models.Info),
    }


def _enums() -> dict[str, Schema]:
    enums = {name: one_of(choices) for choices, name in _ENUMS.items()}
    # Generated Go has one namespace for the members of all enums, so these are F16, I8 and so on.
    wide = enums["Dtype"]
    wide["x-enum-varnames"] = [re.sub(r"\B[a-z]", "", dtype).upper() for dtype in wide["enum"]]
    return enums


def _problem() -> Schema:
    problem = described(_of_model(models.Problem), models.Problem.__doc__ or "")
    # Not an enum, which would stop a generated client from reading a type that is added later.
    types = ", ".join(error.code for error in problems.KINDS)
    problem["properties"]["type"] = described(STRING, f"Such as: {types}.")
    return problem


def _of_model(model: type[BaseModel]) -> Schema:
    """Pydantic's schema, without the titles, defaults and null unions that generators trip on."""
    whole = model.model_json_schema(mode="serialization")

    def plain(node: Any) -> Schema:
        if "$ref" in node:
            return plain(whole["$defs"][node["$ref"].rpartition("/")[2]])
        if "properties" in node:
            members = node["properties"]
            sent = [name for name, each in members.items() if "anyOf" not in each]
            return record({name: plain(each) for name, each in members.items()}, sent)
        if "items" in node:
            return list_of(plain(node["items"]))
        schema = plain(node["anyOf"][0]) if "anyOf" in node else _SCALARS[node["type"]]
        return schema | {key: node[key] for key in ("minimum", "description") if key in node}

    return plain(whole)
