"""Checking a request's field names and options against its operation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from probserve.catalog.inputs import Option
from probserve.catalog.operations import Operation
from probserve.errors import InvalidInput, clipped, nearest
from probserve.tensors import is_size


@dataclass(slots=True)
class Options:
    is_log: bool = False
    check_support: bool = True
    wrt: Collection[str] = ()  # empty means all
    include_value: bool = True
    num_groups: int | None = None
    keep: Collection[str] = ()  # for the server
    dtype: str | None = None  # None means that of the inputs
    device: str = "auto"


def check_names(operation: Operation, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise _unknown_field(operation, name, known)


def read_options(operation: Operation, given: Mapping[str, object]) -> Options:
    """None means the default."""
    check_names(operation, given, operation.options)
    checked = {
        name: _checked(operation, operation.options[name], value)
        for name, value in given.items()
        if value is not None
    }
    return Options(**checked)


def unsupported_choice(operation: Operation, option: Option) -> InvalidInput:
    how_many = "a list of names from" if option.kind == "list" else "one of"
    return InvalidInput(
        f"For {operation.name}, {option.name} must be {how_many}: {', '.join(option.choices)}.",
        field=option.name,
    )


def _checked(operation: Operation, option: Option, value: Any) -> Any:
    if option.kind == "flag":
        if not isinstance(value, bool):
            raise InvalidInput(f"{option.name} must be true or false.", field=option.name)
        return value
    if option.kind == "count":
        if not is_size(value):
            complaint = "must be a whole number, and not negative"
            raise InvalidInput(f"{option.name} {complaint}.", field=option.name)
        return int(value)
    if option.kind == "choice" and type(value) is str and value in option.choices:
        return value
    items = value if option.kind == "list" else [value]
    if not isinstance(items, list | tuple) or not all(
        isinstance(item, str) and item in option.choices for item in items
    ):
        raise unsupported_choice(operation, option)
    return value


def _unknown_field(operation: Operation, name: str, known: Collection[str]) -> InvalidInput:
    if name in operation.foreign_names:
        hint = f" Here, {operation.foreign_names[name]}."
    elif similar := nearest(name, known, cutoff=0.6):
        hint = f" Did you mean {similar}?"
    else:
        hint = ""
    return InvalidInput(
        f"{operation.name} does not take '{clipped(name)}'.{hint} It takes: {', '.join(known)}.",
        field=clipped(name),
    )
