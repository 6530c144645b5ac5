"""From errors to statuses and bodies: RFC 9457 problems, or the plain error that /v2 prescribes."""

import json
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Scope

from probserve import errors
from probserve.formats.open_inference import PROBLEM_HEADER
from probserve.server.http.reply import Reply
from probserve.server.models import Problem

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
    problem = Problem(type=error.code, title=kind.title, status=kind.status, detail=error.detail)
    problem.field, problem.index = error.field, error.index
    headers = {"allow": error.allowed} if isinstance(error, _WrongMethod) else dict(kind.headers)
    if _route_path(scope).startswith("/v2"):
        cause = problem.model_dump(include={"type", "field", "index"}, exclude_none=True)
        headers[PROBLEM_HEADER] = json.dumps(cause)
        return Reply([orjson.dumps({"error": error.detail})], kind.status, headers=headers)
    body = problem.model_dump_json(exclude_none=True).encode()
    return Reply([body], kind.status, MEDIA_TYPE, headers)


async def raise_as_error(request: Request, refused: Exception) -> NoReturn:
    """Turns the router's 404 and 405 into our errors, so that they become problems too."""
    if isinstance(refused, HTTPException) and (allowed := (refused.headers or {}).get("Allow")):
        raise _WrongMethod(allowed)
    path = _route_path(request.scope)
    is_v2 = path.startswith("/v2")  # which is not in the OpenAPI document
    forms = [each.path for each in request.app.routes if each.path.startswith("/v2") == is_v2]
    known = forms if is_v2 else request.app.openapi()["paths"]
    raise errors.unknown_name("route", path, known, listing=", ".join(forms))
