"""`probserve openapi`"""

import json
from importlib.metadata import version

import typer

from probserve.server.openapi import document


def openapi() -> None:
    """Print the OpenAPI document, from which clients are generated."""
    typer.echo(json.dumps(document(version("probserve")), indent=2))
