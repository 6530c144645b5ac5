"""`probserve pdf`, `cdf`, `sf`, `quantile` and `draw`"""

from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import common
from probserve.cli.run import run
from probserve.tables.output import STANDARD_STREAM

RESULTS = {
    "pdf": "each row's density",
    "cdf": "each row's probability of a value at or below its sample",
    "sf": "each row's probability of a value above its sample",
    "quantile": "the quantile at each row's probability",
    "draw": "random draws from each row's distribution",
}


def command_for(family: str) -> common.Command:
    def command(
        distribution: str,
        file: common.TableFile,
        output: Annotated[
            Path, typer.Option("--output", "-o", help=common.OUTPUT)
        ] = STANDARD_STREAM,
        **flags: object,
    ) -> None:
        run(family, distribution, file, output, flags)

    command.__doc__ = f"Add to a table {RESULTS[family]}."
    return common.with_flags_of(family)(command)
