"""The `probserve` command."""

import typer

from probserve.cli.serve import serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)


@app.callback()
def main() -> None:
    """Probability densities and their gradients, over HTTP."""
