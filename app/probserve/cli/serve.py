"""`probserve serve`"""

import os
from typing import Annotated, NoReturn

import typer
import uvicorn
from pydantic import ValidationError

from probserve.errors import Error
from probserve.server import create_app
from probserve.settings import ENVIRONMENT_PREFIX, Settings


def _flag(name: str, meaning: str) -> object:
    default = Settings.model_fields[name].default
    shown = "the CPU quota over the workers" if default is None else str(default)
    return typer.Option(help=meaning, envvar=ENVIRONMENT_PREFIX + name.upper(), show_default=shown)


def serve(
    host: Annotated[str | None, _flag("host", "Address to listen on.")] = None,
    port: Annotated[int | None, _flag("port", "Port to listen on.")] = None,
    workers: Annotated[int | None, _flag("workers", "Server processes.")] = None,
    threads: Annotated[int | None, _flag("threads", "Compute threads in each worker.")] = None,
    device: Annotated[str | None, _flag("device", "auto, cpu or gpu.")] = None,
) -> None:
    """Start the HTTP service."""
    flags = {"host": host, "port": port, "workers": workers, "threads": threads, "device": device}
    # Workers are new processes, and get their settings from the environment.
    for name, value in flags.items():
        if value is not None:
            os.environ[ENVIRONMENT_PREFIX + name.upper()] = str(value)
    try:
        settings = Settings()
        service = create_app()  # even with several workers, so that a bad setting fails once
    except ValidationError as error:
        faults = (f"{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        _fail("\n".join(ENVIRONMENT_PREFIX + fault for fault in faults))
    except Error as error:
        _fail(error.detail)

    has_workers = settings.workers > 1
    uvicorn.run(
        "probserve.server:create_app" if has_workers else service,
        factory=has_workers,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        access_log=False,
        ws="none",
    )


def _fail(message: str) -> NoReturn:
    typer.echo(f"probserve cannot start. {message}", err=True)
    raise typer.Exit(2)
