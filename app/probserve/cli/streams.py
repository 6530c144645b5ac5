"""Where a command's results, messages and progress go."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import typer

from probserve.formats.arrow import csv_of
from probserve.formats.csv.table import Progress
from probserve.tables.files import is_columnar, is_parquet, write_columnar

STANDARD_STREAM = Path("-")
_LONG_FILE = 1 << 22


def write(parts: Iterable[bytes], output: Path) -> None:
    if output == STANDARD_STREAM:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    else:
        with output.open("wb") as file:
            file.writelines(parts)


def write_tables(tables: Iterable[Any], output: Path) -> None:
    """Arrow tables that have the same columns, as one. The file is opened once there is a first."""
    tables = iter(tables)
    first = next(tables)
    if is_columnar(output):
        write_columnar(chain([first], tables), first.schema, output)
    else:
        write(csv_of(chain([first], tables)), output)


def tell(message: str) -> None:
    """It may quote a label, which must not steer the terminal."""
    typer.echo(message if message.isprintable() else repr(message)[1:-1], err=True)


class Bars:
    """Shows on standard error how the work on a long file goes."""

    def __init__(self, source: Path | bytes) -> None:
        if isinstance(source, bytes):
            self._is_long = len(source) >= _LONG_FILE
        else:
            self._is_long = (
                source.is_dir() and is_parquet(source)
            ) or source.stat().st_size >= _LONG_FILE
        self._advance: Progress = lambda _: None

    def advance(self, share: float) -> None:
        self._advance(share)

    @contextlib.contextmanager
    def step(self, title: str, output: Path | None = None) -> Iterator[None]:
        """Until it is told a share, the bar only moves and counts the time."""
        fills_the_screen = output == STANDARD_STREAM and sys.stdout.isatty()
        if not self._is_long or fills_the_screen:
            yield
            return
        from rich import console, progress

        columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
        stderr = console.Console(stderr=True)
        with progress.Progress(*columns, console=stderr, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=None)
            self._advance = lambda share: bar.update(task, total=1, completed=share)
            yield
            self.advance(1)
