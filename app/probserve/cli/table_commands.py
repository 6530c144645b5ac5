"""The commands on a table."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli.flags import Command, with_flags_of
from probserve.cli.messages import fail
from probserve.cli.run import run
from probserve.tables.output import STANDARD_STREAM
from probserve.tables.request import FORMULA_MEANING

_PICTURES = (".png", ".svg", ".pdf")
_OUTPUT = (
    "CSV with every digit, unless it ends in .tsv, .parquet or .arrow. "
    "A further .gz, .bz2 or .xz compresses text; - is standard output."
)
Output = Annotated[Path | None, typer.Option("--output", "-o", help=_OUTPUT)]
TableFile = Annotated[
    Path, typer.Argument(help="CSV, compressed or not, Parquet or Arrow; - is standard input.")
]


@with_flags_of("fit")
def fit(
    distribution: str,
    file: TableFile,
    output: Output = None,
    plot: Annotated[
        Path | None, typer.Option(help=f"Draw the fit over a histogram: {', '.join(_PICTURES)}.")
    ] = None,
    **flags: object,
) -> None:
    """Fit a distribution to each group of a table, holding any given parameter fixed."""
    if plot and plot.suffix.lower() not in _PICTURES:
        fail(f"--plot takes a file whose name ends in one of {', '.join(_PICTURES)}.")
    if plot and not importlib.util.find_spec("matplotlib"):
        fail("--plot needs matplotlib, which is the `plot` extra: pip install matplotlib")
    if plot and flags["scheduler"]:
        fail("--plot needs the rows in this process, so it cannot go with --scheduler.")
    run("fit", distribution, file, output, flags, plot)


@with_flags_of("glm")
def glm(
    distribution: str,
    file: TableFile,
    output: Output = None,
    formula: Annotated[str | None, typer.Option(help=FORMULA_MEANING)] = None,
    predict: Annotated[
        Path | None,
        typer.Option(help="Give this table's rows instead, with their means and parameters."),
    ] = None,
    **flags: object,
) -> None:
    """Fit a regression to each group of a table, and perhaps predict the rows of another."""
    output = output or (predict and STANDARD_STREAM)  # rows are CSV, as those that are scored are
    run("glm", distribution, file, output, flags | {"formula": formula}, new=predict)


def _command(family: str, summary: str, default: Path | None = STANDARD_STREAM) -> Command:
    def command(
        distribution: str, file: TableFile, output: Output = default, **flags: object
    ) -> None:
        run(family, distribution, file, output, flags)

    command.__name__, command.__doc__ = family, summary
    return with_flags_of(family)(command)


COMMANDS = (
    fit,
    glm,
    _command(
        "loglik", "Sum the log-likelihood and its gradients over each group of a table.", None
    ),
    _command("pdf", "Add to a table each row's density."),
    _command("cdf", "Add to a table each row's probability of a value at or below its sample."),
    _command("sf", "Add to a table each row's probability of a value above its sample."),
    _command("quantile", "Add to a table the quantile at each row's probability."),
    _command("draw", "Add to a table random draws from each row's distribution."),
)
