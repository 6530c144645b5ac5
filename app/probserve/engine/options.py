"""Checking a request's field names and options against its operation."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from probserve.engine.operation import Operation, Options
from probserve.errors import InvalidInput, clipped, nearest
from probserve.fields import Option
from probserve.tensors import is_size


def check_names(operation: Operation, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise unknown_field(operation, name, known)


def read_options(operation: Operation, given: Mapping[str, object]) -> Options:
    """None means the default."""
    check_names(operation, given, operation.options)
    checked = {n: checked_option(operation, n, v) for n, v in given.items() if v is not None}
    return operation.default_options | checked


def unsupported_choice(operation: Operation, option: Option) -> InvalidInput:
    how_many = "a list of names from" if option.kind == "list" else "one of"
    return InvalidInput(
        f"For {operation.name}, {option.name} must be {how_many}: {', '.join(option.choices)}.",
        field=option.name,
    )


def checked_option(operation: Operation, name: str, value: Any) -> Any:
    option = operation.options[name]
    if option.kind == "flag":
        if not isinstance(value, bool):
            raise InvalidInput(f"{option.name} must be true or false.", field=option.name)
        return value
    if option.kind == "count":
        if not is_size(value):
            complaint = "must be a whole number, and not negative"
            raise InvalidInput(f"{option.name} {complaint}.", field=option.name)
        if option.below and value >= option.below:
            raise InvalidInput(f"{option.name} must be below {option.below}.", field=option.name)
        return int(value)
    if option.kind == "fraction":
        if not (isinstance(value, Real | Decimal) and value < 1 and 0 < float(value) < 1):
            complaint = f"must be a number between 0 and 1, such as {option.default}"
            raise InvalidInput(f"{option.name} {complaint}.", field=option.name)
        return float(value)
    items = value if option.kind == "list" else [value]
    if not isinstance(items, (list, tuple)):
        raise unsupported_choice(operation, option)
    for item in items:
        if not (isinstance(item, str) and item in option.choices):
            raise unsupported_choice(operation, option)
    return tuple(dict.fromkeys(items)) if option.kind == "list" else value


def unknown_field(operation: Operation, name: str, known: Collection[str]) -> InvalidInput:
    if name in operation.foreign_names:
        hint = f" Here, {operation.foreign_names[name]}."
    elif similar := nearest(name, known):
        hint = f" Did you mean {similar}?"
    else:
        hint = ""
    return InvalidInput(
        f"{operation.name} does not take '{clipped(name)}'.{hint} It takes: {', '.join(known)}.",
        field=clipped(name),
    )
