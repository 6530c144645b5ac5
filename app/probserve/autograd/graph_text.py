"""A step as text, for a graph whose operators take only tensors and plain values."""

import json
import uuid
import weakref
from dataclasses import fields
from typing import Any

from probserve.autograd.expression import Expression
from probserve.autograd.steps import Step
from probserve.errors import Error

_OBJECTS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_HANDLES: dict[int, str] = {}  # by the object's id


def handle_of(value: object) -> str:
    """A name for a client or an array. It is random, because a graph may outlive the object."""
    if id(value) not in _HANDLES:
        handle = uuid.uuid4().hex
        _OBJECTS[handle] = value
        weakref.finalize(value, _HANDLES.pop, id(value), None)
        _HANDLES[id(value)] = handle
    return _HANDLES[id(value)]


def object_of(handle: str) -> Any:
    try:
        return _OBJECTS[handle]
    except KeyError:
        raise Error(
            "A client or an array that this traced graph uses no longer exists. Pass arrays as "
            "tensors, and hold on to clients and kept tensors until the backward pass is done."
        ) from None


def written(step: Step) -> str:
    return json.dumps([_values(step.expression), _values(step)[1:]], default=_named)


def read(text: str) -> Step:
    expression, rest = json.loads(text, object_hook=_looked_up)
    return Step(Expression(*expression), *rest)


def _values(record: Step | Expression) -> list[Any]:
    return [getattr(record, field.name) for field in fields(record)]


def _named(value: object) -> dict[str, str]:
    return {"handle": handle_of(value)}


def _looked_up(node: dict[str, Any]) -> Any:
    return object_of(node["handle"]) if "handle" in node else node
