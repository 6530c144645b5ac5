"""The routes that say what this server is and whether it is well."""

from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.catalog.operations import OPERATIONS
from probserve.engine.runner import Engine
from probserve.limits import Limits
from probserve.server.http.draining import Draining
from probserve.server.routes.v1 import path_of


def info_route(engine: Engine, limits: Limits, release: str) -> Route:
    def info(_: Request) -> Response:
        devices = engine.devices()
        operations = [
            {
                "name": name,
                "path": path_of(each),
                "dtypes": each.dtypes,
                "devices": [device for device in devices if device in each.devices],
            }
            for name, each in OPERATIONS.items()
        ]
        described = {"version": release, **engine.describe(), "limits": asdict(limits)}
        return JSONResponse(described | {"operations": operations})

    return Route("/v1/info", info)


def health_routes(draining: Draining) -> list[Route]:
    def probe(path: str, well: object, while_draining: object = None) -> Route:
        async def answer(_: Request) -> Response:
            if while_draining and draining.has_begun:
                return JSONResponse(while_draining, 503, {"retry-after": "1"})
            return JSONResponse(well)

        return Route(path, answer)

    return [
        probe("/healthz", {"status": "ok"}),
        probe("/readyz", {"status": "ok"}, {"status": "draining"}),
        probe("/v2/health/live", {"live": True}),
        probe("/v2/health/ready", {"ready": True}, {"ready": False}),
    ]
