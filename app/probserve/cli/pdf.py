"""`probserve pdf`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import table_commands
from probserve.library import default_engine
from probserve.tables.scores import Scores


@table_commands.with_flags_of("pdf")
def pdf(
    distribution: table_commands.DistributionName,
    file: table_commands.TableFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to write; - is standard output.")
    ] = table_commands.STANDARD_STREAM,
    charset: table_commands.Charset = None,
    **flags: object,
) -> None:
    """Add a density column to a CSV file. Needs no server."""
    with table_commands.errors_as_messages():
        session = table_commands.Session(file, [output])
        with session.step("Reading"):
            scores = Scores(session.inputs("pdf", distribution, flags, charset), None)
        result = default_engine().run(scores.job)
        fills_the_screen = output == table_commands.STANDARD_STREAM and sys.stdout.isatty()
        with session.step("Writing", is_shown=not fills_the_screen):
            table_commands.write(scores.write(result), output)
        table_commands.report_totals(result.fields)
