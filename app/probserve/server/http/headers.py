"""A request's headers, and what RFC 9110 and RFC 9112 ask of them."""

import re
from collections.abc import Mapping

from starlette.types import Scope

from probserve.errors import UnknownEncoding, Unreadable, clipped

# Those whose every line counts. Of any other header, the last line stands.
_JOINED = ("host", "content-encoding", "transfer-encoding")
_HOST = re.compile(r"(\[[\w.~%:-]+\]|[\w.~%!$&'()*+,;=-]*)(:\d*)?", re.ASCII)


def headers_of(scope: Scope) -> dict[str, str]:
    """By names in lower case."""
    headers: dict[str, str] = {}
    for key, value in scope["headers"]:
        name, text = key.decode("latin-1"), value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {text}" if name in headers and name in _JOINED else text
    return headers


def check_head(version: str, headers: Mapping[str, str]) -> None:
    """Refuses a request that a proxy might have read in another way."""
    if "host" not in headers:
        if version == "1.1":
            raise Unreadable("An HTTP/1.1 request must have a Host header.")
    elif not _HOST.fullmatch(headers["host"]):
        raise Unreadable("There must be one Host header, with a name or address and maybe a port.")
    if "transfer-encoding" in headers:
        if version == "1.0":
            raise Unreadable("HTTP/1.0 has no Transfer-Encoding. Send a Content-Length.")
        if _codings(headers["transfer-encoding"]) != ["chunked"]:
            raise Unreadable("Transfer-Encoding must be chunked. Compress with Content-Encoding.")


def content_encoding(headers: Mapping[str, str]) -> str | None:
    """How the body is compressed, if it is."""
    match _codings(given) if (given := headers.get("content-encoding", "")) else []:
        case []:
            return None
        case ["gzip" | "x-gzip" | "deflate" as coding]:
            return coding
    raise UnknownEncoding(f"Content-Encoding must be gzip or deflate, not '{clipped(given)}'.")


def header_number(headers: Mapping[str, str], name: str) -> int | None:
    text = headers.get(name)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise Unreadable(f"The {name.title()} header must be a whole number.")
    return int(text)


def _codings(text: str) -> list[str]:
    names = (name.strip() for name in text.lower().split(","))
    return [name for name in names if name not in ("", "identity")]
