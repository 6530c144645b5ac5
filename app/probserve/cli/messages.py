"""What a command says on standard error, and how it ends early."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

import typer

from probserve.errors import Error
from probserve.tables.extras import MissingExtra


def report(message: str) -> None:
    """It may quote a label, which must not steer the terminal."""
    typer.echo(message if message.isprintable() else repr(message)[1:-1], err=True)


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
    except (Error, MissingExtra) as error:
        fail(str(error))
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except OSError as error:
        cause = error.strerror or error
        fail(f"{error.filename}: {cause}." if error.filename else f"{cause}.")
