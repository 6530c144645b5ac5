"""`probserve pdf`, `cdf`, `sf` and `quantile`"""

from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import common
from probserve.cli.run import run
from probserve.cli.streams import STANDARD_STREAM

RESULTS = {
    "pdf": "each row's density",
    "cdf": "each row's probability of a value at or below its sample",
    "sf": "each row's probability of a value above its sample",
    "quantile": "the quantile at each row's probability",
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
