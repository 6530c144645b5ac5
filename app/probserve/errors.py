"""What can be wrong with a request. These know nothing of HTTP."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import ClassVar

_LONGEST_ECHO = 48
_MOST_COMPARED = 1000
BY_CODE: dict[str, type["Error"]] = {}


class Error(Exception):
    """Base of every error that probserve raises.

    `field` names the input at fault and `index` its first bad element, where they apply.
    """

    code: ClassVar[str] = "internal"  # the class's name on the wire: a problem's `type`

    def __init_subclass__(cls, code: str | None = None) -> None:
        if code:
            cls.code, BY_CODE[code] = code, cls

    def __init__(
        self, detail: str, *, field: str | None = None, index: Sequence[int] | None = None
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field
        self.index = None if index is None else [int(i) for i in index]


class InvalidInput(Error, ValueError, code="invalid-input"):
    """The request is wrong: a bad name, shape, dtype or value."""


class TooLarge(Error, code="too-large"):
    """The request is over a limit, or over the machine's memory."""


class DeviceUnavailable(Error, code="device-unavailable"):
    """The device that was asked for is absent or not working."""


class Unavailable(Error, code="unavailable"):
    """The server is busy or cannot be reached. Trying again may help."""


class Unauthorized(Error, code="unauthorized"):
    """The server wants an API key, and was given none that it knows."""


class UnknownRef(Error, code="unknown-ref"):
    """The server does not hold that kept tensor, or no longer. Send it with `keep` again."""


class Unreadable(InvalidInput, code="unreadable"):
    """The bytes are not in the format that they claim."""


class UnknownEncoding(InvalidInput, code="unknown-encoding"):
    """The bytes are compressed in a way that cannot be undone here."""


class UnknownName(InvalidInput, code="unknown-name"):
    """There is no such distribution, operator or model."""


class WrongMethod(InvalidInput, code="wrong-method"):
    """The route exists, but is not called that way."""


class TooSlow(TooLarge, code="too-slow"):
    """The work was stopped at its deadline."""


class Stalled(Unavailable, code="stalled"):
    """The request's bytes stopped coming."""


def clipped(name: object) -> str:
    """A caller's name for something, made short and printable enough to repeat in an error."""
    text = str(name)
    shown = "".join(c if c.isprintable() else "?" for c in text[:_LONGEST_ECHO])
    return shown if len(text) <= _LONGEST_ECHO else shown + "..."


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    matches = difflib.get_close_matches(clipped(name).lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def nearest_in_any_case(name: str, known: Iterable[str]) -> str | None:
    """Among a caller's own names, which may be many and long."""
    names = [*map(clipped, islice(known, _MOST_COMPARED))]
    by_lower = {each.lower(): each for each in reversed(names)}
    return by_lower.get(nearest(name, by_lower) or "")


def unknown_name(
    kind: str, name: str, known: Collection[str], *, meant: str | None = None, listing: str = ""
) -> UnknownName:
    """Names what was `meant` or a likely slip, and otherwise gives a `listing` or all `known`."""
    length = len(clipped(name))  # a longer name, such as lognormal, is another thing
    meant = meant or nearest(name, (each for each in known if abs(len(each) - length) <= 2), 0.8)
    advice = f"The nearest is '{meant}'" if meant else f"There are: {listing or ', '.join(known)}"
    return UnknownName(f"There is no {kind} '{clipped(name)}'. {advice}.")


def element_name(field: str, index: Sequence[int]) -> str:
    return f"{field}[{', '.join(map(str, index))}]" if index else field
