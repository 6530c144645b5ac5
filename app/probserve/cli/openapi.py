"""`probserve openapi`"""

import json
from importlib.metadata import version

import typer

from probserve.library import default_engine


def openapi() -> None:
    """Print the OpenAPI document, from which clients are generated."""
    from probserve.server.openapi import document, examples  # the others need no web stack

    whole = examples.with_replies(document(version("probserve")), default_engine().cpu)
    typer.echo(json.dumps(whole, indent=2))
