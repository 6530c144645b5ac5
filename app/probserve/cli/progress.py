"""Progress bars, on standard error."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from probserve.formats.csv.cells import Progress
from probserve.tables.output import STANDARD_STREAM
from probserve.tables.sources.folders import is_parquet

_LONG_FILE = 1 << 22


class ProgressBars:
    """Only a long file has them."""

    def __init__(self, source: Path | bytes) -> None:
        if isinstance(source, bytes):
            self._is_long = len(source) >= _LONG_FILE
        else:
            self._is_long = (
                is_parquet(source) if source.is_dir() else source.stat().st_size >= _LONG_FILE
            )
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
