"""`probserve pdf`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import tables
from probserve.engine.library import default_engine
from probserve.tables.scores import Scores


@tables.with_flags_of("pdf")
def pdf(
    distribution: tables.DistributionName,
    file: tables.TableFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to write; - is standard output.")
    ] = tables.STANDARD_STREAM,
    charset: tables.Charset = None,
    **flags: object,
) -> None:
    """Add a density column to a CSV file. Needs no server."""
    with tables.errors_as_messages():
        session = tables.Session(file, [output])
        with session.step("Reading"):
            scores = Scores(session.inputs("pdf", distribution, flags, charset), None)
        result = default_engine().run(scores.plan)
        fills_the_screen = output == tables.STANDARD_STREAM and sys.stdout.isatty()
        with session.step("Writing", is_shown=not fills_the_screen):
            tables.write(scores.write(result), output)
        tables.report_totals(result.totals)
