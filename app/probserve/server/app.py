"""The application factory."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from probserve.engine.factory import server_engine
from probserve.errors import Error
from probserve.server import openapi, problems, status, v1, v2
from probserve.server.pipeline import Pipeline
from probserve.settings import Settings


def create_app() -> FastAPI:
    """The ASGI application, configured by the PROBSERVE_* environment variables."""
    settings = Settings()
    engine = server_engine(settings.threads_a_worker, settings.device)
    pipeline = Pipeline(engine, settings.limits)
    release = version("probserve")

    app = FastAPI(
        title="probserve",
        version=release,
        redoc_url=None,
        routes=[
            *v1.routes(pipeline),
            *v2.routes(pipeline, release),
            *status.routes(engine, settings.limits, release),
        ],
        exception_handlers={Error: problems.handle, HTTPException: problems.handle},
    )
    app.openapi = lambda: openapi.document(release)  # type: ignore[method-assign]
    return app
