"""`probserve serve`"""

import os
from typing import Annotated

import typer
from pydantic import ValidationError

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
    except ValidationError as error:
        for fault in error.errors():
            name = ENVIRONMENT_PREFIX + str(fault["loc"][0]).upper()
            typer.echo(f"probserve cannot start. {name}: {fault['msg']}", err=True)
        raise typer.Exit(2) from None

    from probserve.server.http import processes  # the other commands need no web stack

    processes.run(settings)
