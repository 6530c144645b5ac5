"""Reading a dataclass of settings from PROBSERVE_* variables, by the `Rule` on each field's type.

It is not pydantic-settings because the library has settings too, and that takes half as long to
import as all of probserve.
"""

import math
import os
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from probserve.errors import InvalidInput

T = TypeVar("T")
_LONGEST_WAIT = 10**6
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off", "0"), False)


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


def whole(least: int, most: float = math.inf) -> Rule:
    span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Rule(f"a whole number {span}", int, lambda number: least <= number <= most)


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter  # only the server has sizes

    return int(TypeAdapter(ByteSize).validate_python(text))


def _items(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


SIZE = Rule("a number of bytes, such as 512MiB", _size)
DELAY = Rule(f"from 0 to {_LONGEST_WAIT} seconds", float, lambda time: 0 <= time <= _LONGEST_WAIT)
Size = Annotated[int, SIZE]
Count = Annotated[int, whole(1)]
Seconds = Annotated[float, Rule(f"{DELAY.text}, not 0", float, lambda t: t > 0 and DELAY.holds(t))]
Switch = Annotated[bool, Rule("true or false", lambda text: _SWITCHES[text.lower()])]
Word = Annotated[str, Rule("text")]
# A list of keys that came out blank must not open the server.
Words = Annotated[tuple[str, ...], Rule("a list with commas, and not blank", _items, bool)]
