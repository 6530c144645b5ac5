"""The routes that say what this server is and whether it is well."""

from asyncio import Event

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.engine.runner import Engine
from probserve.families import OPERATIONS
from probserve.server.routes.v1 import path_of
from probserve.settings import Limits

WELL, DRAINING = {"status": "ok"}, {"status": "draining"}


def info(engine: Engine, limits: Limits, request: Request) -> Response:
    gpu = engine.devices.gpu.describe()  # waits for the GPU's self-test
    operations = [
        {"name": name, "path": path_of(each), "dtypes": each.dtypes}
        | {"devices": [d for d in each.family.devices if d == "cpu" or gpu["available"]]}
        for name, each in OPERATIONS.items()
    ]
    about = {"version": request.app.version, "cpu": engine.cpu.describe(), "gpu": gpu}
    return JSONResponse(about | {"limits": limits.published(), "operations": operations})


def _openapi(request: Request) -> Response:
    """The first call runs every example, so this is a handler for a thread."""
    prefix = request.scope.get("root_path", "").rstrip("/")
    return JSONResponse(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))


def public_routes(draining: Event) -> list[Route]:
    def probe(path: str, well: object, while_draining: object = None) -> Route:
        async def answer(_: Request) -> Response:
            if while_draining and draining.is_set():
                return JSONResponse(while_draining, 503, {"retry-after": "1"})
            return JSONResponse(well)

        return Route(path, answer)

    return [
        probe("/healthz", WELL),
        probe("/readyz", WELL, DRAINING),
        probe("/v2/health/live", {"live": True}),
        probe("/v2/health/ready", {"ready": True}, {"ready": False}),
        Route("/openapi.json", _openapi),
    ]
