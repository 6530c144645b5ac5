"""`probserve fit`, `glm` and `loglik`"""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import common
from probserve.cli.run import run
from probserve.tables.output import STANDARD_STREAM
from probserve.tables.request import FORMULA_MEANING

_PICTURES = (".png", ".svg", ".pdf")
Output = Annotated[Path | None, typer.Option("--output", "-o", help=common.OUTPUT)]


@common.with_flags_of("fit")
def fit(
    distribution: str,
    file: common.TableFile,
    output: Output = None,
    plot: Annotated[
        Path | None, typer.Option(help=f"Draw the fit over a histogram: {', '.join(_PICTURES)}.")
    ] = None,
    **flags: object,
) -> None:
    """Fit a distribution to each group of a table, holding any given parameter fixed."""
    if plot and plot.suffix.lower() not in _PICTURES:
        common.fail(f"--plot takes a file whose name ends in one of {', '.join(_PICTURES)}.")
    if plot and not importlib.util.find_spec("matplotlib"):
        common.fail("--plot needs matplotlib, which is the `plot` extra: pip install matplotlib")
    if plot and flags["scheduler"]:
        common.fail("--plot needs the rows in this process, so it cannot go with --scheduler.")
    run("fit", distribution, file, output, flags, plot)


@common.with_flags_of("glm")
def glm(
    distribution: str,
    file: common.TableFile,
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


@common.with_flags_of("loglik")
def loglik(
    distribution: str,
    file: common.TableFile,
    output: Output = None,
    **flags: object,
) -> None:
    """Sum the log-likelihood and its gradients over each group of a table."""
    run("loglik", distribution, file, output, flags)
