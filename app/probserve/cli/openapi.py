"""`probserve openapi`"""

import json
from importlib.metadata import version

import typer


def openapi() -> None:
    """Print the OpenAPI document, from which clients are generated."""
    from probserve.server.openapi import document  # the other commands need no web stack

    typer.echo(json.dumps(document(version("probserve")), indent=2))
