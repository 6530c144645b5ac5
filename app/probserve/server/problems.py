"""From errors to statuses and bodies: RFC 9457 problems, or the plain error that /v2 prescribes."""

import json
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Scope

from probserve import errors
from probserve.families import OPERATIONS
from probserve.formats.open_inference import PROBLEM_HEADER
from probserve.server.http.reply import Reply
from probserve.server.routes import csv, v1

MEDIA_TYPE = "application/problem+json"


class Kind(NamedTuple):
    status: int
    title: str
    headers: Mapping[str, str] = {}


KINDS: dict[type[errors.Error], Kind] = {
    errors.Unreadable: Kind(400, "The body cannot be read"),
    errors.Unauthorized: Kind(401, "There is no valid API key", {"www-authenticate": "Bearer"}),
    errors.UnknownName: Kind(404, "There is no such name"),
    errors.UnknownRef: Kind(404, "There is no such kept tensor"),
    errors.WrongMethod: Kind(405, "The route does not take this method"),
    errors.Stalled: Kind(408, "The upload stalled", {"connection": "close"}),
    errors.TooLarge: Kind(413, "The request is over a limit"),
    errors.TooSlow: Kind(413, "The request ran past its time limit"),
    errors.UnknownEncoding: Kind(
        415, "The body's encoding is not supported", {"accept-encoding": "gzip, deflate"}
    ),
    errors.InvalidInput: Kind(422, "The request is not valid"),
    errors.DeviceUnavailable: Kind(422, "The device is not available"),
    errors.Error: Kind(500, "The server has a fault"),
    errors.Unavailable: Kind(503, "The server is busy", {"retry-after": "1"}),
}


class _WrongMethod(errors.WrongMethod):
    def __init__(self, allowed: str) -> None:
        super().__init__(f"This route takes {allowed}.")
        self.allowed = allowed


def _route_path(scope: Scope) -> str:
    """The path without the prefix that the service lies behind."""
    path: str = scope["path"]
    prefix = scope.get("root_path", "")
    return path[len(prefix) :] if path.startswith(f"{prefix}/") else path


def refusal(error: errors.Error, scope: Scope) -> Reply:
    kind = next(KINDS[each] for each in type(error).__mro__ if each in KINDS)
    given = {"field": error.field, "index": error.index}
    place = {name: value for name, value in given.items() if value is not None}
    headers = {"allow": error.allowed} if isinstance(error, _WrongMethod) else dict(kind.headers)
    if _route_path(scope).startswith("/v2"):
        headers[PROBLEM_HEADER] = json.dumps({"type": error.code} | place)
        return Reply([orjson.dumps({"error": error.detail})], kind.status, headers=headers)
    body = {"type": error.code, "title": kind.title, "status": kind.status, "detail": error.detail}
    return Reply([orjson.dumps(body | place)], kind.status, MEDIA_TYPE, headers)


async def raise_as_error(request: Request, refused: Exception) -> NoReturn:
    """Turns the router's 404 and 405 into our errors, so that they become problems too."""
    if isinstance(refused, HTTPException) and (allowed := (refused.headers or {}).get("Allow")):
        raise _WrongMethod(allowed)
    path = _route_path(request.scope)
    is_v2 = path.startswith("/v2")
    forms = [each.path for each in request.app.routes if each.path.startswith("/v2") == is_v2]
    known = [*forms, *map(v1.path_of, OPERATIONS.values()), *map(csv.path_of, csv.operations())]
    raise errors.unknown_name("route", path, known, listing=", ".join(forms))
