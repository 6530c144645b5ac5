"""What the commands on a table share: their flags and their errors."""

import contextlib
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from probserve.errors import Error
from probserve.families import operations_of
from probserve.tables.extras import MissingExtra
from probserve.tables.request import describe_input, inputs_of, options_of, parameters_of

TableFile = Annotated[
    Path, typer.Argument(help="CSV, compressed or not, Parquet or Arrow; - is standard input.")
]
OUTPUT = (
    "CSV with every digit, unless it ends in .tsv, .parquet or .arrow. "
    "A further .gz, .bz2 or .xz compresses text; - is standard output."
)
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


def fail(message: str) -> NoReturn:
    typer.echo(f"probserve: {message}", err=True)
    raise typer.Exit(2)


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """So that a command that is told to end removes its unfinished files, as after Ctrl-C."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in numbers if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except Error as error:
        fail(error.detail)
    except MissingExtra as error:
        fail(str(error))
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except OSError as error:
        cause = error.strerror or error
        fail(f"{error.filename}: {cause}." if error.filename else f"{cause}.")
