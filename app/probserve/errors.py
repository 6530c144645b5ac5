"""What can be wrong with a request. These know nothing of HTTP."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar

_LONGEST_ECHO = 48


class Error(Exception):
    """Base of every error that probserve raises.

    `field` names the input at fault and `index` its first bad element, where they apply.
    """

    code: ClassVar[str] = "internal"  # the class's name on the wire: a problem's `type`

    def __init__(
        self, detail: str, *, field: str | None = None, index: Sequence[int] | None = None
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field
        self.index = None if index is None else [int(i) for i in index]


class InvalidInput(Error, ValueError):
    """The request is wrong: a bad name, shape, dtype or value."""

    code = "invalid-input"


class TooLarge(Error):
    """The request is over a limit, or over the machine's memory."""

    code = "too-large"


class DeviceUnavailable(Error):
    """The device that was asked for is absent or not working."""

    code = "device-unavailable"


class Unavailable(Error):
    """The server is busy or cannot be reached. Trying again may help."""

    code = "unavailable"


class Unauthorized(Error):
    """The server wants an API key, and was given none that it knows."""

    code = "unauthorized"


class UnknownRef(Error):
    """The server does not hold that kept tensor, or no longer. Send it with `keep` again."""

    code = "unknown-ref"


class Unreadable(InvalidInput):
    """The bytes are not in the format that they claim."""

    code = "unreadable"


class UnknownEncoding(InvalidInput):
    """The bytes are compressed in a way that cannot be undone here."""

    code = "unknown-encoding"


class UnknownName(InvalidInput):
    """There is no such distribution, operator or model."""

    code = "unknown-name"


class WrongMethod(InvalidInput):
    """The route exists, but is not called that way."""

    code = "wrong-method"


class TooSlow(TooLarge):
    """The work was stopped at its deadline."""

    code = "too-slow"


class Stalled(Unavailable):
    """The request's bytes stopped coming."""

    code = "stalled"


def error_class(code: str, root: type[Error] = Error) -> type[Error] | None:
    """The class that has this `code`, if there is one."""
    if root.code == code:
        return root
    return next(filter(None, (error_class(code, each) for each in root.__subclasses__())), None)


def clipped(name: object) -> str:
    """A caller's name for something, made short and printable enough to repeat in an error."""
    text = str(name)
    shown = "".join(c if c.isprintable() else "?" for c in text[:_LONGEST_ECHO])
    return shown if len(text) <= _LONGEST_ECHO else shown + "..."


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    matches = difflib.get_close_matches(clipped(name).lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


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
