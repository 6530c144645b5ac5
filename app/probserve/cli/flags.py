"""The flags of a command on a table, from the inputs and options of its operations."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from probserve.families import operations_of
from probserve.tables.request import describe_input, inputs_of, options_of, parameters_of

_SHARED = {
    "parameters": ("FILE", "What `fit` wrote. Each row's parameters are looked up by its labels."),
    "charset": ("NAME", "Of a CSV file that is neither Unicode nor Windows-1252."),
    "scheduler": ("ADDRESS", "Run on this Dask cluster."),
}
_METAVARS = {"flag": None, "count": "N", "fraction": "NUMBER"}
Command = Callable[..., None]


def with_flags_of(family: str) -> Callable[[Command], Command]:
    """Puts the family's inputs and options in place of `**flags`, and lists its distributions."""
    subjects = ", ".join(dict.fromkeys(each.subject for each in operations_of(family)))

    def decorate(command: Command) -> Command:
        first, *own, _ = inspect.signature(command).parameters.values()
        listed = Annotated[str, typer.Argument(help=f"One of: {subjects}.")]
        own.insert(0, first.replace(annotation=listed))
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in _flags(family).items()
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return command

    return decorate


def _flags(family: str) -> dict[str, Any]:
    operations = [each for each in operations_of(family) if not each.with_gradients]
    flags: dict[str, Any] = {}
    for operation in operations:
        for name in inputs_of(operation):
            meaning = describe_input(operation, name)
            if name in parameters_of(operation):
                users = ", ".join(each.subject for each in operations if name in each.tensors)
                meaning = f"Of {users}."
            panel = "Inputs: a column or a number; one that is needed defaults to its own column"
            option = typer.Option(help=meaning, metavar="COLUMN", rich_help_panel=panel)
            flags.setdefault(name, Annotated[str | None, option])
        for name, entry in options_of(operation).items():
            kind = bool if entry.kind == "flag" else str
            metavar = _METAVARS.get(entry.kind, "|".join(entry.choices))
            flags[name] = Annotated[kind | None, typer.Option(help=entry.meaning, metavar=metavar)]
    for name, (metavar, meaning) in _SHARED.items():
        flags[name] = Annotated[str | None, typer.Option(help=meaning, metavar=metavar)]
    return flags
