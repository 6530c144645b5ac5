"""The OpenAPI document, made from the operations.

It is written for generators, which trip on unions, recursive lists, schema defaults and a second
media type. So it publishes only the object form of a tensor, and gives defaults in prose.
"""

from importlib.metadata import version

from probserve.backends.devices import Devices
from probserve.backends.protocol import CpuBackend
from probserve.engine.runner import Engine
from probserve.families import FAMILIES, OPERATIONS
from probserve.server.openapi import paths, schemas
from probserve.server.routes import csv, v1

_DESCRIPTION = """\
Probability densities, tails, quantiles, draws, likelihoods, fits, regressions, models and \
elementwise arithmetic, with gradients, in batches.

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


def document(cpu: CpuBackend | None) -> schemas.Schema:
    """Given a backend, it runs every example to show its reply, which takes seconds."""
    engine, named, routes = Engine(Devices(cpu)) if cpu else None, schemas.shared(), {}
    for operation in OPERATIONS.values():
        named[schemas.title(operation.name, "request")] = schemas.request(operation)
        named |= schemas.reply(operation)
        routes[v1.path_of(operation)] = paths.in_json(operation, engine)
    routes |= {csv.path_of(each): paths.in_csv(each, engine) for each in csv.operations()}
    key = "One of the server's PROBSERVE_API_KEYS, if it has any."
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "probserve",
            "version": version("probserve"),
            "description": _DESCRIPTION,
            # openapi-generator refuses a licence that has no identifier.
            "license": {"name": "Apache 2.0", "identifier": "Apache-2.0"},
        },
        "tags": [{"name": name, "description": text} for name, text in _TAGS.items()],
        "security": [{}, {"bearer": []}],
        "paths": routes | paths.of_status(),
        "components": {
            "schemas": named,
            "responses": paths.refusals(),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "description": key}},
        },
    }
