"""`probserve openapi`"""

import json

import typer

from probserve.library import default_engine


def openapi() -> None:
    """Print the OpenAPI document, from which clients are generated."""
    from probserve.server.openapi import document  # the others need no web stack

    typer.echo(json.dumps(document(default_engine().cpu), indent=2))
