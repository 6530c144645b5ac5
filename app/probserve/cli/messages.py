"""What a command says on standard error, and how it ends early."""

import contextlib
import math
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import typer

from probserve.errors import Error
from probserve.formats.csv.cells import Progress
from probserve.tables.extras import MissingExtra


def printable(text: str) -> str:
    """It may quote a label, which must not steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def report(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line), err=True)


@contextlib.contextmanager
def progress_bar(title: str, is_shown: bool, or_after: float = math.inf) -> Iterator[Progress]:
    """Until it is told a share, the bar only moves and counts the time.

    One that is not shown at once appears when it is told a share after that many seconds.
    """
    due = time.monotonic() + or_after
    bar: Any = None

    def update(share: float | None) -> None:
        nonlocal bar
        if bar is None and (is_shown or time.monotonic() >= due):
            from rich import console, progress

            columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
            stderr = console.Console(stderr=True)
            bar = shown.enter_context(
                progress.Progress(*columns, console=stderr, redirect_stdout=False)
            )
            bar.add_task(title, total=None)
        if bar is not None and share is not None:
            bar.update(bar.task_ids[0], total=1, completed=share)

    with contextlib.ExitStack() as shown:
        update(None)
        yield update
        if bar is not None:
            update(1)


def fail(message: str) -> NoReturn:
    typer.echo(f"probserve: {message}", err=True)
    raise typer.Exit(2)


@contextlib.contextmanager
def ending_cleanly() -> Iterator[None]:
    """Errors become messages. A signal unwinds as Ctrl-C does, so unfinished files are removed."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [each for each in numbers if signal.getsignal(each) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (Error, MissingExtra) as error:
        fail(str(error))
    except BrokenPipeError:  # as after `| head`; Typer then ends quietly
        raise
    except OSError as error:
        cause = error.strerror or error
        fail(f"{error.filename}: {cause}." if error.filename else f"{cause}.")
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
