"""One command's work on one table."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from probserve.cli import cluster
from probserve.cli.messages import ending_cleanly, fail, progress_bar, report
from probserve.cli.ranking_text import ranking_text
from probserve.cli.text_table import text_table
from probserve.library import default_engine
from probserve.tables.calls import task_of
from probserve.tables.cluster import partitions
from probserve.tables.output import STANDARD_STREAM, Format, refuse_overwriting, replacing
from probserve.tables.prediction import Fitted
from probserve.tables.sources.files import expand_home, open_table
from probserve.tables.sources.folders import is_parquet
from probserve.tables.task import warnings_of
from probserve.tables.work.ranking import Ranking
from probserve.tables.work.summary import Summary

PICTURES = (".png", ".svg", ".pdf")
_LONG_FILE = 1 << 22
LONG_WORK = 1  # second
_TESTING = "Testing (--replicates 0 skips this)"


def run(
    family: str, distribution: str, file: Path, output: Path | None, flags: dict[str, Any]
) -> None:
    """With no `output`, the results are shown as a text table."""
    scheduler, plot, new = (flags.pop(name, None) for name in ("scheduler", "plot", "predict"))
    file, target = expand_home(file), expand_home(output or STANDARD_STREAM)
    plot, new, fits = (path and expand_home(path) for path in (plot, new, flags["parameters"]))
    sources = {"table": file, "parameters' file": fits, "table to predict": new}
    if new == file == STANDARD_STREAM:
        fail("Only one of the two tables can be standard input.")
    check_picture(plot)
    if plot and scheduler:
        fail("--plot needs the rows in this process, so it cannot go with --scheduler.")
    with ending_cleanly(), contextlib.ExitStack() as files:
        form = Format(target)
        for each, (what, path) in product((target, plot), sources.items()):
            if each and path:
                refuse_overwriting(each, path, what)
        # Both are opened before the work, and take their places only after all of it.
        picture = files.enter_context(replacing(plot)) if plot else None
        stream = files.enter_context(replacing(target))

        task = task_of(family, distribution, flags)
        task = replace(task, keeps_predictors=bool(new), in_full=True)
        if task.request.options.get("seed", 0) is None:
            task = task.seeded()
            report(f"Seed: {task.request.options['seed']}")
        source, engine = source_of(file), default_engine()
        is_long = is_long_to_read(source)
        fills_the_screen = target == STANDARD_STREAM and sys.stdout.isatty()

        write = partial(write_results, form if output else None, stream)

        def predict(fitted: Fitted, file: Path) -> None:
            open_new = partial(open_table, source_of(file))
            table, answer, warnings = fitted.predict(open_new, threads=engine.threads)
            write([table.as_arrow(answer, for_csv=form.is_text)], 0)
            report(*warnings)

        if scheduler:
            with progress_bar("Computing", is_long and not fills_the_screen) as progress:
                table = open_table(source, task.reading(threads=engine.threads, progress=progress))
                inputs = task.inputs(table)
                with cluster.connected(scheduler) as client:
                    task, frame = cluster.partitioned(task, inputs, form.is_text)
                    if new:
                        predict(partitions.fitted(task, frame)[1].compute(), new)
                    else:
                        write(cluster.results(client, task, frame, progress), len(inputs.groups))
            return
        with progress_bar("Reading", is_long) as progress:
            reading = task.reading(threads=engine.threads, progress=progress)
            work = task.prepare(open_table(source, reading))
        title = _TESTING if task.request.options.get("replicates") else "Computing"
        with progress_bar(title, is_long, LONG_WORK) as work.job.progress:
            result = engine.run(work.job)
        inputs = work.inputs
        with progress_bar("Writing", is_long and not fills_the_screen):
            if new:
                predict(Fitted.of(work), new)
            elif isinstance(work, Ranking) and not output:
                stream.writelines(ranking_text(work, work.ranked(result)))
                stream.flush()
            else:
                results = inputs.table.as_arrow(work.answer(result), for_csv=form.is_text)
                write([results], len(inputs.groups))
        if held := [name for name in inputs.parameters if name in task.request.operation.optional]:
            report(f"Held fixed: {', '.join(held)}")
        report(*warnings_of(work, result, engine, in_full=task.in_full))
        if plot and picture and isinstance(work, Summary):
            from probserve.tables.plot.figure import figure

            figure(work, result).savefig(picture, format=plot.suffix[1:].lower())


def check_picture(plot: Path | None) -> None:
    if plot and plot.suffix.lower() not in PICTURES:
        fail(f"--plot takes a file whose name ends in one of {', '.join(PICTURES)}.")
    if plot and not importlib.util.find_spec("matplotlib"):
        fail("--plot needs matplotlib, which is the `plot` extra: pip install matplotlib")


def write_results(
    form: Format | None, stream: BinaryIO, tables: Iterable[pa.Table], labels: int
) -> None:
    """With no format, as a text table whose first columns are labels."""
    if form:
        form.write(tables, stream)
    else:
        stream.writelines(text_table(pa.concat_tables(tables), labels))
    stream.flush()  # so that the notes come after it, or not at all if the reader has left


def source_of(file: Path) -> Path | bytes:
    return sys.stdin.buffer.read() if file == STANDARD_STREAM else file


def is_long_to_read(source: Path | bytes) -> bool:
    if isinstance(source, bytes):
        return len(source) >= _LONG_FILE
    return is_parquet(source) if source.is_dir() else source.stat().st_size >= _LONG_FILE
