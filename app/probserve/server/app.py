"""The application factory."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator
from functools import cache, partial
from importlib.metadata import version

import pyarrow
from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route
from threadpoolctl import threadpool_limits

from probserve import environment
from probserve.backends.devices import server_devices
from probserve.engine.runner import Engine
from probserve.server import openapi, problems
from probserve.server.gateway import Gateway
from probserve.server.http.draining import drain_on_sigterm
from probserve.server.pipeline import Pipeline
from probserve.server.routes import compare_page, csv, pages, status, v1, v2
from probserve.server.telemetry.metrics import Metrics
from probserve.server.telemetry.request_log import RequestLog
from probserve.settings import ServerSettings


def create_app() -> FastAPI:
    """The ASGI application, configured by the PROBSERVE_* environment variables."""
    settings, release = environment.read(ServerSettings), version("probserve")
    engine = Engine(server_devices(settings))
    pipeline = Pipeline(engine, settings)
    metrics, log, draining = Metrics(pipeline), RequestLog(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # The event loop waits this long for the GIL after each read, while a reply is written.
        sys.setswitchinterval(0.0002)
        pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # the one that `Heap` can trim
        readings = asyncio.create_task(metrics.update_regularly())
        drain_on_sigterm(draining, settings.drain_delay)
        # BLAS's threads spin while they wait, which is ruinous beside other requests.
        with threadpool_limits(1, "blas"), contextlib.closing(log), contextlib.closing(metrics):
            yield
        readings.cancel()

    guarded = [
        *v1.routes(pipeline),
        *csv.routes(pipeline),
        *compare_page.routes(pipeline),
        *v2.routes(pipeline, release),
        Route("/v1/info", partial(status.info, engine, settings.limits)),
        Route("/metrics", metrics.scrape),
    ]
    app = FastAPI(
        title="probserve",
        version=release,
        openapi_url=None,
        root_path=settings.root_path,
        redirect_slashes=False,
        exception_handlers={HTTPException: problems.raise_as_error},
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # 5% of a small request
    )
    app.openapi = cache(partial(openapi.document, engine.cpu))  # type: ignore[method-assign]
    public = [*status.public_routes(draining), *pages.routes()]
    routes = [*guarded, *public]
    app.router.routes.extend(routes)
    app.add_middleware(Gateway, settings, routes, public, draining, metrics, log)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    return app
