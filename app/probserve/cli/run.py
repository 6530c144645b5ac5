"""One command's work on one table."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from probserve.cli.aligned import aligned
from probserve.cli.cluster import run_on_cluster
from probserve.cli.common import errors_as_messages, fail
from probserve.cli.streams import STANDARD_STREAM, Bars, tell, write, write_tables
from probserve.library import default_engine
from probserve.tables import extras
from probserve.tables.calls import task_of
from probserve.tables.files import is_columnar, open_table
from probserve.tables.summary import Summary
from probserve.tables.table import Answer, Table
from probserve.tables.task import warnings_of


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
    with errors_as_messages():
        for each in (output, plot):
            _refuse_overwriting(each, {"table": file, "parameters' file": flags["parameters"]})
        if output and is_columnar(output):
            extras.load("pyarrow")  # before the work, and not after it
        task = task_of(family, distribution, arguments)
        source = sys.stdin.buffer.read() if file == STANDARD_STREAM else file
        bars, names = Bars(source), task.names_in_the_header()
        opened = partial(
            open_table,
            source,
            names,
            charset=charset,
            mark=task.request.mark,
            progress=bars.advance,
        )
        if scheduler:
            run_on_cluster(scheduler, task, source, opened, output, bars)
            return

        with bars.step("Reading"):
            work = task.prepare(opened())
        with bars.step("Computing"):
            result = default_engine().run(work.job)
        with bars.step("Writing", output or STANDARD_STREAM):
            _write(work.inputs.table, work.answer(result), output)
        if held := [
            name for name in work.inputs.parameters if name in task.request.operation.optional
        ]:
            tell(f"Held fixed: {', '.join(held)}")
        for line in warnings_of(work, result, default_engine(), in_full=True):
            tell(line)
        if plot and isinstance(work, Summary):
            from probserve.tables.plot import figure

            figure(work, work.outputs(result)).savefig(plot)


def _write(table: Table, answer: Answer, output: Path | None) -> None:
    if output is None:
        assert answer.rows is not None
        labels = ((table.header[each.place], each.of(answer.rows)) for each in answer.labels)
        results = ((name, values.tolist()) for name, values in answer.columns.items())
        write(aligned(labels, results), STANDARD_STREAM)
    elif is_columnar(output):
        write_tables([table.as_arrow(answer)], output)
    else:
        write(table.as_csv(answer), output)


def _refuse_overwriting(output: Path | None, sources: Mapping[str, Path | str | None]) -> None:
    for what, source in sources.items():
        if not (output and source and Path(source).exists()) or output == STANDARD_STREAM:
            continue
        if output.exists() and output.samefile(source):
            fail(f"{output} is the {what} itself. Write to another file.")
        if output.resolve().is_relative_to(Path(source).resolve()):
            fail(f"{output} would become part of the {what}. Write to another folder.")
