"""The routes, with their examples and refusals."""

from probserve.families import OPERATIONS
from probserve.server import problems
from probserve.server.openapi import examples
from probserve.server.openapi.notation import STRING, Schema, body, named
from probserve.server.openapi.schemas import title
from probserve.server.routes import v1
from probserve.server.routes.status import DRAINING, WELL

# No call that follows the document meets 405 or 500.
_REFUSALS = {
    400: "Unreadable",
    401: "Unauthorized",
    404: "Unknown",
    408: "Stalled",
    413: "TooLarge",
    415: "UnknownEncoding",
    422: "Invalid",
    503: "Unavailable",
}
_REFUSED = {str(status): named(name, "responses") for status, name in _REFUSALS.items()}


def refusals() -> dict[str, Schema]:
    described = {}
    for status, name in _REFUSALS.items():
        kinds = {
            error.code: kind for error, kind in problems.KINDS.items() if kind.status == status
        }
        text = " ".join(f"`{code}`: {kind.title}." for code, kind in kinds.items())
        code, kind = next(iter(kinds.items()))
        example = {"type": code, "title": kind.title, "status": status, "detail": "..."}
        described[name] = body(text, named("Problem"), problems.MEDIA_TYPE, example=example)
    wait = {"description": "The seconds to wait before trying again.", "schema": STRING}
    described[_REFUSALS[503]]["headers"] = {"Retry-After": wait}
    return described


def in_json() -> dict[str, Schema]:
    return {
        v1.path_of(operation): post(
            operation.name,
            operation.summary,
            operation.family.name,
            request=body(
                "The inputs and options.",
                named(title(operation.name, "request")),
                example=examples.json_request(operation),
            ),
            reply=body("The results.", named(title(operation.name, "reply"))),
        )
        for operation in OPERATIONS.values()
    }


def of_status() -> dict[str, Schema]:
    info = body("The description.", named("Info"))
    metrics = body("In Prometheus's text format.", STRING, "text/plain")
    well = body("Yes.", named("Health"), example=WELL)
    draining = body("It is shutting down.", named("Health"), example=DRAINING)
    return {
        "/v1/info": _get("info", "Version, devices, limits and operations", {"200": info}),
        "/metrics": _get("metrics", "Counts and timings", {"200": metrics}),
        "/healthz": _get("healthz", "Whether it is alive", {"200": well}, is_public=True),
        "/readyz": _get(
            "readyz", "Whether it takes requests", {"200": well, "503": draining}, is_public=True
        ),
    }


def post(
    name: str, summary: str, tag: str, request: Schema, reply: Schema, **more: object
) -> Schema:
    return {
        "post": {
            "operationId": name,
            "summary": summary,
            "tags": [tag],
            **more,
            "requestBody": request | {"required": True},
            "responses": {"200": reply, **_REFUSED},
        }
    }


def _get(name: str, summary: str, responses: Schema, *, is_public: bool = False) -> Schema:
    get = {"operationId": name, "summary": summary, "tags": ["status"]}
    if is_public:
        return {"get": get | {"security": [], "responses": responses}}
    return {"get": get | {"responses": responses | {"401": _REFUSED["401"]}}}
