"""The commands of the HTTP service. Only they import the web stack, and only when they run."""

import json
import os
import sys
from typing import Annotated

import typer

from probserve import environment
from probserve.errors import InvalidInput
from probserve.library import default_engine
from probserve.settings import ServerSettings


def _flag(name: str, meaning: str) -> object:
    default = getattr(ServerSettings, name)
    shown = "usable cores / workers" if default is None else str(default)
    return typer.Option(help=meaning, envvar=environment.variable_of(name), show_default=shown)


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
            os.environ[environment.variable_of(name)] = str(value)
    try:
        if sys.platform == "win32":
            raise InvalidInput("The server needs Unix. On Windows, run it in Docker or WSL.")
        settings = environment.read(ServerSettings)
    except InvalidInput as error:
        typer.echo(f"probserve cannot start. {error.detail}", err=True)
        raise typer.Exit(2) from None

    from probserve.server.http import processes

    processes.run(settings)


def openapi() -> None:
    """Print the OpenAPI document, from which clients are generated."""
    from probserve.server.openapi import document

    typer.echo(json.dumps(document(default_engine().cpu), indent=2))
