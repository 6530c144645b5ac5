"""The routes that say what this server is and whether it is well."""

from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from probserve.catalog.operations import OPERATIONS
from probserve.engine.runner import Engine
from probserve.limits import Limits
from probserve.server.v1 import path_of


def routes(engine: Engine, limits: Limits, release: str) -> list[Route]:
    async def info(_: Request) -> Response:
        devices = engine.devices()
        operations = [
            {"name": name, "path": path_of(each), "dtypes": each.dtypes, "devices": devices}
            for name, each in OPERATIONS.items()
        ]
        described = {"version": release, **engine.describe(), "limits": asdict(limits)}
        return JSONResponse(described | {"operations": operations})

    async def healthy(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    return [Route("/v1/info", info), Route("/healthz", healthy), Route("/readyz", healthy)]
