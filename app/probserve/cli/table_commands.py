"""The commands on a table, with a flag for each input and option of their operations."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from probserve.cli.run import PICTURES, run
from probserve.engine.operation import Operation
from probserve.families import TABLE_OPERATIONS
from probserve.families.best import BEST
from probserve.tables.output import STANDARD_STREAM
from probserve.tables.request import (
    FORMULA_MEANING,
    describe_input,
    inputs_of,
    is_by_group,
    options_of,
    parameters_of,
)

SUMMARIES = {
    "compare": "Find which distribution fits each group of a table best, and whether any fits.",
    "fit": "Fit a distribution to each group of a table, holding any given parameter fixed.",
    "goodness": "Fit a distribution to each group of a table, and test each fit.",
    "glm": "Fit a regression to each group of a table, and perhaps predict the rows of another.",
    "loglik": "Sum the log-likelihood and its gradients over each group of a table.",
    "pdf": "Add to a table each row's density.",
    "cdf": "Add to a table each row's probability of a value at or below its sample.",
    "sf": "Add to a table each row's probability of a value above its sample.",
    "quantile": "Add to a table the quantile at each row's probability.",
    "draw": "Add to a table random draws from each row's distribution.",
}
FILE = "CSV, compressed or not, Parquet or Arrow; - is standard input."
OUTPUT = (
    "CSV with every digit, unless it ends in .tsv, .parquet or .arrow. "
    "A further .gz, .bz2 or .xz compresses text; - is standard output."
)
_INPUTS = "Inputs: a column or a number; one that is needed defaults to its own column"
_METAVARS = {"flag": None, "count": "N", "fraction": "NUMBER", "list": "NAMES"}


def command_for(family: str) -> Callable[..., None]:
    operations = [each for each in TABLE_OPERATIONS.values() if each.family.name == family]
    operations = [each for each in operations if not each.with_gradients]
    subjects = ", ".join(each.subject for each in operations)
    usual = None if is_by_group(operations[0]) else STANDARD_STREAM

    def command(
        file: Annotated[Path, typer.Argument(help=FILE)],
        output: Annotated[Path | None, typer.Option("--output", "-o", help=OUTPUT)] = usual,
        **flags: Any,
    ) -> None:
        output = output or (flags.get("predict") and STANDARD_STREAM)  # rows are always CSV
        run(family, flags.pop("distribution", ""), file, output, flags)

    # Typer reads the signature, so the flags take the place of `**flags` in it.
    *parameters, _ = inspect.signature(command).parameters.values()
    if subjects:
        choice = Annotated[str, typer.Argument(help=f"One of: {subjects}.")]
        parameters.insert(0, parameters[0].replace(name="distribution", annotation=choice))
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _flags(family, [e for e in operations if e.subject != BEST]).items()
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _flags(family: str, operations: list[Operation]) -> dict[str, Any]:
    flags: dict[str, Any] = {}

    def add(name: str, kind: type, meaning: str, metavar: str | None = None, **more: Any) -> None:
        flags[name] = Annotated[kind | None, typer.Option(help=meaning, metavar=metavar, **more)]

    if family in ("fit", "goodness", "compare"):
        add("plot", Path, f"Draw the fits over histograms: {', '.join(PICTURES)}.")
    if family == "glm":
        add("formula", str, FORMULA_MEANING)
        add("predict", Path, "Give this table's rows instead, with their means and parameters.")
    for operation in operations:
        for name in (each for each in inputs_of(operation) if each not in flags):
            meaning = describe_input(operation, name)
            if name in parameters_of(operation):
                users = ", ".join(each.subject for each in operations if name in each.tensors)
                meaning = (
                    f"Of {users}." if users else "Held fixed in each distribution that has it."
                )
            add(name, str, meaning, "COLUMN", rich_help_panel=_INPUTS)
        for name, entry in options_of(operation).items():
            metavar = _METAVARS.get(entry.kind, "|".join(entry.choices))
            add(name, bool if entry.kind == "flag" else str, entry.meaning, metavar)
    for name in sorted({name for each in operations for name in each.foreign_names} - flags.keys()):
        if name.islower():  # it is refused, but with our name for it
            add(name, str, "", hidden=True)
    fits = "What `fit` or `compare` wrote. Each row's parameters are looked up by its labels."
    add("parameters", str, fits, "FILE", hidden=family == "compare")
    add("charset", str, "Of a CSV file that is neither Unicode nor Windows-1252.", "NAME")
    add("scheduler", str, "Run on this Dask cluster.", "ADDRESS")
    return flags
