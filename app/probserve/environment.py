"""Reading a dataclass of settings from PROBSERVE_* variables, by the `Rule` on each field's type.

It is not pydantic-settings because the library has settings too, and that takes half as long to
import as all of probserve.
"""

import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar, get_args

from probserve.errors import InvalidInput

T = TypeVar("T")


class Rule(NamedTuple):
    text: str  # completes "must be"
    parse: Callable[[str], Any] = str  # raises ValueError or KeyError
    holds: Callable[[Any], bool] = lambda _: True


def variable_of(setting: str) -> str:
    return f"PROBSERVE_{setting.upper()}"


def read(settings: type[T]) -> T:
    """An empty variable counts as unset. An error never shows a value, which may be a key."""
    # Names are in any case, lest probserve_api_keys leave the server open.
    variables, values = {name.upper(): text for name, text in os.environ.items()}, {}
    for field in fields(settings):  # type: ignore[arg-type]
        name, rule = variable_of(field.name), get_args(field.type)[1]
        if text := variables.get(name):
            try:
                values[field.name] = rule.parse(text)
                if not rule.holds(values[field.name]):
                    raise ValueError
            except (ValueError, KeyError):
                raise InvalidInput(f"{name} must be {rule.text}.") from None
    return settings(**values)
