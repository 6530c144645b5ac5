"""The `probserve` command."""

import typer

from probserve.cli.doctor import doctor
from probserve.cli.openapi import openapi
from probserve.cli.scores import RESULTS, command_for
from probserve.cli.serve import serve
from probserve.cli.summaries import fit, glm, loglik

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(doctor)
app.command()(fit)
app.command()(glm)
app.command()(loglik)
for family in RESULTS:
    app.command(family)(command_for(family))
app.command()(openapi)


@app.callback()
def main() -> None:
    """Probability densities and their gradients, over HTTP."""
