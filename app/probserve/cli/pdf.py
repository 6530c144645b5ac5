"""`probserve pdf`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import common
from probserve.library import default_engine
from probserve.tables.scores import Scores


@common.with_flags_of("pdf")
def pdf(
    distribution: common.DistributionName,
    file: common.TableFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to write; - is standard output.")
    ] = common.STANDARD_STREAM,
    charset: common.Charset = None,
    **flags: object,
) -> None:
    """Add a density column to a CSV file. Needs no server."""
    with common.errors_as_messages():
        session = common.Session(file, [output])
        with session.step("Reading"):
            scores = Scores(session.inputs("pdf", distribution, flags, charset), None)
        result = default_engine().run(scores.job)
        fills_the_screen = output == common.STANDARD_STREAM and sys.stdout.isatty()
        with session.step("Writing", is_shown=not fills_the_screen):
            common.write(scores.write(result), output)
        common.report_totals(result.fields)
