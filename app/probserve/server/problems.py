"""From errors to statuses and bodies: RFC 9457 problems, or the plain error that /v2 prescribes."""

from typing import NamedTuple

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from probserve import errors
from probserve.server.reply import Reply

MEDIA_TYPE = "application/problem+json"


class Kind(NamedTuple):
    status: int
    type: str
    title: str


class _WrongMethod(errors.Error):
    pass


KINDS: dict[type[errors.Error], Kind] = {
    errors.Unreadable: Kind(400, "unreadable", "The body cannot be read"),
    errors.UnknownName: Kind(404, "unknown-name", "There is no such name"),
    _WrongMethod: Kind(405, "wrong-method", "The route does not take this method"),
    errors.TooLarge: Kind(413, "too-large", "The request is over a limit"),
    errors.TooSlow: Kind(413, "too-slow", "The request ran past its time limit"),
    errors.InvalidInput: Kind(422, "invalid-input", "The request is not valid"),
    errors.DeviceUnavailable: Kind(422, "device-unavailable", "The device is not available"),
}


def refusal(error: errors.Error, scope: Scope) -> Reply:
    kind = KINDS[type(error)]
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    if path.startswith("/v2"):
        return Reply([orjson.dumps({"error": error.detail})], kind.status)
    problem = {**kind._asdict(), "detail": error.detail, "field": error.field, "index": error.index}
    body = orjson.dumps({key: value for key, value in problem.items() if value is not None})
    return Reply([body], kind.status, MEDIA_TYPE)


async def handle(request: Request, error: Exception) -> Response:
    """For the router's own refusals, and routes that read no body."""
    headers = error.headers if isinstance(error, HTTPException) else None
    if not isinstance(error, errors.Error):
        if headers and "Allow" in headers:
            error = _WrongMethod(f"This route takes {headers['Allow']}.")
        else:
            known = request.app.openapi()["paths"]
            error = errors.unknown_name("route", request.scope["path"], known)
    reply = refusal(error, request.scope)
    return Response(b"".join(reply.parts), reply.status, headers, reply.media_type)
