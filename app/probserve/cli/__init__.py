"""The `probserve` command."""

import typer

from probserve.cli import model_commands
from probserve.cli.doctor import doctor
from probserve.cli.serve import openapi, serve
from probserve.cli.table_commands import SUMMARIES, command_for

app = typer.Typer(
    help="Probability densities and their gradients, over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serve, doctor, openapi):
    app.command()(command)
for family, summary in SUMMARIES.items():
    app.command(family, help=summary)(command_for(family))
app.add_typer(model_commands.app, name="model")
