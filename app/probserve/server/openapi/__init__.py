"""The OpenAPI document, made from the operations.

It is written for generators, which trip on unions, recursive lists, schema defaults and a second
media type. So it publishes only the object form of a tensor, and gives defaults in prose.
"""

import functools

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.backends.protocol import CpuBackend
from probserve.families import FAMILIES, OPERATIONS
from probserve.server.openapi import csv_paths, examples, paths, schemas
from probserve.server.openapi.notation import Schema

_DESCRIPTION = """\
Probability densities, tails, quantiles, draws, likelihoods, fits, regressions and elementwise \
arithmetic, with gradients, in batches.

A tensor is `{"shape": [2, 2], "data": [1, 2, 3, "NaN"]}`. A request written by hand may also give \
a bare number or a nested list. JSON has no words for `"NaN"`, `"Infinity"` and `"-Infinity"`, so \
they travel as strings, both ways.

For large tensors, each JSON operation's id is also a model of the Open Inference Protocol, at \
`POST /v2/models/{id}/infer`."""

_TAGS = {
    **{family.name: family.description for family in FAMILIES},
    "csv": "The distributions' operations, on the columns of a table.",
    "status": "What this server is, and whether it is well.",
}


def route(release: str, cpu: CpuBackend) -> Route:
    """The first call runs every example, so the handler is one for a thread."""
    whole = functools.cache(lambda: examples.with_replies(document(release), cpu))

    def serve(request: Request) -> Response:
        prefix = request.scope.get("root_path", "").rstrip("/")
        return JSONResponse(whole() | ({"servers": [{"url": prefix}]} if prefix else {}))

    return Route("/openapi.json", serve)


@functools.cache
def document(release: str) -> Schema:
    """All but the example replies, which have to be computed."""
    named = schemas.shared()
    for operation in OPERATIONS.values():
        named |= schemas.of_operation(operation)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "probserve",
            "version": release,
            "description": _DESCRIPTION,
            # openapi-generator refuses a licence that has no identifier.
            "license": {"name": "Apache 2.0", "identifier": "Apache-2.0"},
        },
        "tags": [{"name": name, "description": text} for name, text in _TAGS.items()],
        "security": [{}, {"bearer": []}],
        "paths": paths.in_json() | csv_paths.in_csv() | paths.of_status(),
        "components": {
            "schemas": named,
            "responses": paths.refusals(),
            "securitySchemes": {
                "bearer": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "One of the server's PROBSERVE_API_KEYS, if it has any.",
                }
            },
        },
    }
