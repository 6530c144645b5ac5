"""The `probserve` command."""

import typer

from probserve.cli.doctor import doctor
from probserve.cli.fit import fit
from probserve.cli.openapi import openapi
from probserve.cli.pdf import pdf
from probserve.cli.serve import serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(doctor)
app.command()(fit)
app.command()(pdf)
app.command()(openapi)


@app.callback()
def main() -> None:
    """Probability densities and their gradients, over HTTP."""
