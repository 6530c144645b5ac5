"""The `probserve` command."""

import typer

from probserve.cli.doctor import doctor
from probserve.cli.openapi import openapi
from probserve.cli.serve import serve
from probserve.cli.table_commands import COMMANDS

app = typer.Typer(
    help="Probability densities and their gradients, over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serve, doctor, *COMMANDS, openapi):
    app.command()(command)
