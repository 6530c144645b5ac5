"""`probserve fit`"""

import importlib.util
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli import common
from probserve.families.fit.reasons import WORDS
from probserve.library import default_engine
from probserve.tables.explanation import explanations
from probserve.tables.summary import Summary
from probserve.tensors import Array

_STATUSES = ("converged", "on the boundary", "no estimate", "not converged")
_WORDS = {"status": _STATUSES, "reason": tuple(WORDS.values())}
_PICTURES = (".png", ".svg", ".pdf")
_WIDEST_COLUMN = 48


@common.with_flags_of("fit")
def fit(
    distribution: common.DistributionName,
    file: common.TableFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write CSV, with every digit; - is standard output."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help=f"Draw the fit over a histogram: {', '.join(_PICTURES)}.")
    ] = None,
    charset: common.Charset = None,
    **flags: object,
) -> None:
    """Fit a distribution to a CSV file, holding any given parameter fixed. Needs no server."""
    if plot and plot.suffix.lower() not in _PICTURES:
        common.fail(f"--plot takes a file whose name ends in one of {', '.join(_PICTURES)}.")
    if plot and not importlib.util.find_spec("matplotlib"):
        common.fail("--plot needs matplotlib, which is the `plot` extra: pip install matplotlib")
    with common.errors_as_messages():
        session = common.Session(file, [output, plot])
        with session.step("Reading"):
            with_reason = flags | {"include_reason": True}
            summary = Summary(session.inputs("fit", distribution, with_reason, charset), None)
        result = default_engine().run(summary.job)
        reasons = summary.outputs(result)["reason"]
        if not flags["include_reason"]:
            del result.tensors["reason"]
        if output:
            common.write(summary.write(result), output)
        else:
            lines = _aligned(summary, summary.columns(result))
            encoded = (line.encode(sys.stdout.encoding, "backslashreplace") for line in lines)
            common.write(encoded, common.STANDARD_STREAM)
        if summary.inputs.parameters:
            typer.echo(f"Held fixed: {', '.join(summary.inputs.parameters)}", err=True)
        common.report_totals(result.fields)
        for line in explanations(summary, reasons, default_engine()):
            typer.echo(line, err=True)
        if plot:
            from probserve.tables.plot import figure

            figure(summary, summary.outputs(result)).savefig(plot)


def _aligned(summary: Summary, results: Mapping[str, Array]) -> Iterator[str]:
    """The lines of a text table. Rich would cut numbers short, and is slow on long tables."""
    columns = []
    if summary.inputs.groups is not None:
        name = summary.inputs.table.header[summary.inputs.groups]
        columns.append(_padded([name, *summary.labels], "<"))
    for name, values in results.items():
        if words := _WORDS.get(name):
            cells = [name, *(f"{code} {words[code]}" for code in values.tolist())]
            columns.append(_padded(cells, "<"))
        else:
            columns.append(_padded([name, *(f"{value:.7g}" for value in values.tolist())], ">"))
    return ("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _padded(cells: list[str], side: str) -> list[str]:
    printable = [cell if cell.isprintable() else repr(cell)[1:-1] for cell in cells]
    width = min(max(map(len, printable)), _WIDEST_COLUMN)
    return [f"{cell:{side}{width}}" for cell in printable]
