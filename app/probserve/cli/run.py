"""One command's work on one table."""

import contextlib
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pyarrow as pa

from probserve.cli import cluster
from probserve.cli.messages import errors_as_messages, fail, report, unwinding_on_signals
from probserve.cli.progress import ProgressBars
from probserve.cli.text_table import text_table
from probserve.library import default_engine
from probserve.tables.calls import task_of
from probserve.tables.output import STANDARD_STREAM, Format, refuse_overwriting, replacing
from probserve.tables.prediction import Fitted
from probserve.tables.sources.files import expand_home, open_table
from probserve.tables.task import warnings_of
from probserve.tables.work.summary import Summary


def run(
    family: str,
    distribution: str,
    file: Path,
    output: Path | None,
    flags: dict[str, Any],
    plot: Path | None = None,
    new: Path | None = None,
) -> None:
    """With no `output`, the results are shown as a text table. `new` is a table to predict."""
    scheduler = flags.pop("scheduler")
    file, target = expand_home(file), expand_home(output or STANDARD_STREAM)
    plot, new, fits = (path and expand_home(path) for path in (plot, new, flags["parameters"]))
    sources = {"table": file, "parameters' file": fits, "table to predict": new}
    if new == file == STANDARD_STREAM:
        fail("Only one of the two tables can be standard input.")
    with errors_as_messages(), unwinding_on_signals(), contextlib.ExitStack() as files:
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
        source = _source(file)
        bars, engine = ProgressBars(source), default_engine()
        reading = task.reading(threads=engine.threads, progress=bars.advance)

        def write(tables: Iterable[pa.Table], labels: int) -> None:
            if output:
                form.write(tables, stream)
            else:
                stream.writelines(text_table(pa.concat_tables(tables), labels))

        def predict(fitted: Fitted, file: Path) -> None:
            open_new = partial(open_table, _source(file))
            table, answer, warnings = fitted.predict(open_new, threads=engine.threads)
            write([table.as_arrow(answer, for_csv=form.is_text)], 0)
            for line in warnings:
                report(line)

        if scheduler:
            with bars.step("Computing", target):
                table = open_table(source, reading)
                with cluster.connected(scheduler) as client:
                    if new:
                        predict(cluster.fitted(task, table), new)
                    else:
                        write(*cluster.results(client, task, table, form.is_text, bars.advance))
            return
        with bars.step("Reading"):
            work = task.prepare(open_table(source, reading))
        with bars.step("Computing"):
            result = engine.run(work.job)
        inputs = work.inputs
        with bars.step("Writing", target):
            if new:
                predict(Fitted.of(work), new)
            else:
                results = inputs.table.as_arrow(work.answer(result), for_csv=form.is_text)
                write([results], len(inputs.groups))
        if held := [name for name in inputs.parameters if name in task.request.operation.optional]:
            report(f"Held fixed: {', '.join(held)}")
        for line in warnings_of(work, result, engine, in_full=task.in_full):
            report(line)
        if plot and picture and isinstance(work, Summary):
            from probserve.tables.plot import figure

            figure(work, work.outputs(result)).savefig(picture, format=plot.suffix[1:].lower())


def _source(file: Path) -> Path | bytes:
    return sys.stdin.buffer.read() if file == STANDARD_STREAM else file
