"""What the commands on a table share: their flags, their files, progress and errors."""

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from probserve.distributions import DISTRIBUTIONS
from probserve.errors import Error
from probserve.families import find_operation, operations_of
from probserve.fields import Role
from probserve.formats.csv.table import Progress
from probserve.formats.csv.text import Text
from probserve.tables.inputs import Inputs
from probserve.tables.request import describe_input, inputs_of, options_of, read_request

STANDARD_STREAM = Path("-")
_LONG_FILE = 1 << 22
_TOTALS = {"outside_support": "outside the support", "missing": "missing"}

DistributionName = Annotated[str, typer.Argument(help=f"One of: {', '.join(DISTRIBUTIONS)}.")]
TableFile = Annotated[Path, typer.Argument(help="A CSV file, or - for standard input.")]
Charset = Annotated[
    str | None, typer.Option(help="Of a file that is neither Unicode nor Windows-1252.")
]
Command = Callable[..., None]


def with_flags_of(family: str) -> Callable[[Command], Command]:
    """Puts a flag for each of the family's inputs and options in place of `**flags`."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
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
            if name in operation.named(Role.PARAMETER):
                users = ", ".join(each.subject for each in operations if name in each.tensors)
                meaning = f"Of {users}."
            panel = "Inputs: a column or a number; by default, the column of that name"
            option = typer.Option(help=meaning, metavar="COLUMN", rich_help_panel=panel)
            flags.setdefault(name, Annotated[str | None, option])
        for name, entry in options_of(operation).items():
            option = typer.Option(help=entry.meaning, metavar="|".join(entry.choices) or None)
            flags[name] = Annotated[str | None if entry.choices else bool | None, option]
    return flags


def fail(message: str) -> NoReturn:
    typer.echo(f"probserve: {message}", err=True)
    raise typer.Exit(2)


class Session:
    """One command's work on one file."""

    def __init__(self, file: Path, outputs: Iterable[Path | None]) -> None:
        for output in outputs:
            if output and output.exists() and file.exists() and output.samefile(file):
                fail(f"{output} is the table itself. Write to another file.")
        self._data = sys.stdin.buffer.read() if file == STANDARD_STREAM else file.read_bytes()
        self._progress: Progress = lambda _: None

    def inputs(
        self, family: str, distribution: str, flags: Mapping[str, object], charset: str | None
    ) -> Inputs:
        words = {name: str(value) for name, value in flags.items() if value is not None}
        request = read_request(find_operation(family, distribution), words)
        return Inputs(request, Text(self._data, charset), lambda share: self._progress(share))

    @contextlib.contextmanager
    def step(self, title: str, *, is_shown: bool = True) -> Iterator[None]:
        """Shows a bar on standard error for a pass over a long file."""
        if len(self._data) < _LONG_FILE or not is_shown:
            yield
            return
        from rich import console, progress

        with progress.Progress(console=console.Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(title, total=1)
            self._progress = lambda share: bar.update(task, completed=share)
            yield


@contextlib.contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except Error as error:
        fail(error.detail)
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")


def write(parts: Iterable[bytes], output: Path) -> None:
    if output == STANDARD_STREAM:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    else:
        with output.open("wb") as file:
            file.writelines(parts)


def report_totals(fields: Mapping[str, object]) -> None:
    for name, meaning in _TOTALS.items():
        if count := fields.get(name):
            typer.echo(f"Observations {meaning}: {count}", err=True)
