"""The routes that say what this server is and whether it is well."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.engine.runner import Engine
from probserve.families import OPERATIONS
from probserve.limits import Limits
from probserve.server.http.draining import Draining
from probserve.server.models import Health, Info
from probserve.server.routes.v1 import path_of

WELL, DRAINING = (Health(status=word).model_dump() for word in ("ok", "draining"))


def info_route(engine: Engine, limits: Limits, release: str) -> Route:
    def info(_: Request) -> Response:
        gpu = engine.devices.describe_gpu()  # waits for the GPU's self-test
        operations = [
            {"name": name, "path": path_of(each), "dtypes": each.dtypes}
            | {"devices": [d for d in each.family.devices if d == "cpu" or gpu["available"]]}
            for name, each in OPERATIONS.items()
        ]
        found = {"version": release, "cpu": engine.cpu.describe(), "gpu": gpu, "limits": limits}
        described = Info.model_validate(found | {"operations": operations})
        return JSONResponse(described.model_dump(exclude_none=True))

    return Route("/v1/info", info)


def health_routes(draining: Draining) -> list[Route]:
    def probe(path: str, well: object, while_draining: object = None) -> Route:
        async def answer(_: Request) -> Response:
            if while_draining and draining.has_begun:
                return JSONResponse(while_draining, 503, {"retry-after": "1"})
            return JSONResponse(well)

        return Route(path, answer)

    return [
        probe("/healthz", WELL),
        probe("/readyz", WELL, DRAINING),
        probe("/v2/health/live", {"live": True}),
        probe("/v2/health/ready", {"ready": True}, {"ready": False}),
    ]
