"""One command's work on one table."""

import contextlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from probserve.cli.aligned import aligned
from probserve.cli.cluster import on_a_cluster
from probserve.cli.common import errors_as_messages, unwinding_on_signals
from probserve.cli.streams import Bars, tell
from probserve.library import default_engine
from probserve.tables.calls import task_of
from probserve.tables.output import STANDARD_STREAM, Format, refuse_overwriting, replacing
from probserve.tables.sources.files import at_home, open_table
from probserve.tables.task import warnings_of
from probserve.tables.work.summary import Summary


def run(
    family: str,
    distribution: str,
    file: Path,
    output: Path | None,
    flags: Mapping[str, Any],
    plot: Path | None = None,
) -> None:
    """With no `output`, the results are shown as a text table."""
    arguments = dict(flags)
    charset, scheduler = arguments.pop("charset"), arguments.pop("scheduler")
    file, target, plot = at_home(file), at_home(output or STANDARD_STREAM), plot and at_home(plot)
    sources = {"table": file}
    if flags["parameters"]:
        sources["parameters' file"] = at_home(flags["parameters"])
    with errors_as_messages(), unwinding_on_signals(), contextlib.ExitStack() as files:
        form = Format(target)
        for each in filter(None, (target, plot)):
            for what, path in sources.items():
                refuse_overwriting(each, path, what)
        # Both are opened before the work, and take their places only after all of it.
        picture = files.enter_context(replacing(plot)) if plot else None
        stream = files.enter_context(replacing(target))

        task = task_of(family, distribution, arguments)
        if task.request.options.get("seed", 0) is None:
            task = task.seeded()
            tell(f"Seed: {task.request.options['seed']}")
        source = sys.stdin.buffer.read() if file == STANDARD_STREAM else file
        bars, engine = Bars(source), default_engine()
        reading = task.reading(charset=charset, threads=engine.threads, progress=bars.advance)

        def write(tables: Iterable[pa.Table], labels: int) -> None:
            if output:
                form.write(tables, stream)
            else:
                stream.writelines(aligned(pa.concat_tables(tables), labels))

        if scheduler:
            with bars.step("Computing", target):
                on_a_cluster(
                    scheduler, task, open_table(source, reading), write, form.is_text, bars
                )
            return
        with bars.step("Reading"):
            work = task.prepare(open_table(source, reading))
        with bars.step("Computing"):
            result = engine.run(work.job)
        inputs = work.inputs
        with bars.step("Writing", target):
            results = inputs.table.as_arrow(work.answer(result), for_csv=form.is_text)
            write([results], len(inputs.groups))
        if held := [name for name in inputs.parameters if name in task.request.operation.optional]:
            tell(f"Held fixed: {', '.join(held)}")
        for line in warnings_of(work, result, engine, in_full=True):
            tell(line)
        if plot and picture and isinstance(work, Summary):
            from probserve.tables.plot import figure

            figure(work, work.outputs(result)).savefig(picture, format=plot.suffix[1:].lower())
