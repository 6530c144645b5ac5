"""The commands on a model and a table."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from probserve.cli.messages import ending_cleanly, fail, progress_bar, report
from probserve.cli.run import LONG_WORK, is_long_to_read, source_of, write_results
from probserve.cli.table_commands import FILE, OUTPUT
from probserve.errors import clipped
from probserve.formats.csv.text import decoded
from probserve.library import default_engine
from probserve.tables.calls import model_task
from probserve.tables.models import ModelWork
from probserve.tables.output import STANDARD_STREAM, Format, refuse_overwriting, replacing
from probserve.tables.request import DECIMAL, HEADER, KEEP_NA, number_in
from probserve.tables.sources.files import expand_home, open_table

app = typer.Typer(help="Fit a model that is written in a file.", no_args_is_help=True)

_DATA = "A formula for a matrix, as in 'X=1 + age + C(plan)'; or a column or a number for a name."
_GROUPS = "Columns of labels, with commas between. Each group gets a fit of its own."


@app.command()
def fit(
    model_file: Annotated[Path, typer.Argument(help="The model's text.")],
    table: Annotated[Path, typer.Argument(help=FILE)],
    output: Annotated[Path | None, typer.Option("--output", "-o", help=OUTPUT)] = None,
    data: Annotated[list[str] | None, typer.Option(help=_DATA, metavar="NAME=TEXT")] = None,
    start: Annotated[
        list[str] | None, typer.Option(help="As in mu=50,85.", metavar="NAME=NUMBERS")
    ] = None,
    outputs: Annotated[
        str | None, typer.Option(help="Assigned names to add.", metavar="NAMES")
    ] = None,
    groups: Annotated[str | None, typer.Option(help=_GROUPS, metavar="COLUMNS")] = None,
    decimal: Annotated[
        str | None, typer.Option(help=DECIMAL.meaning, metavar="point|comma")
    ] = None,
    header: Annotated[bool, typer.Option(help=HEADER.meaning, show_default=False)] = True,
    keep_na: Annotated[bool, typer.Option(help=KEEP_NA.meaning, show_default=False)] = False,
    charset: Annotated[str | None, typer.Option(help="Of the table.", metavar="NAME")] = None,
) -> None:
    """Fit a model to a table, whose columns are its data, or to each group of it."""
    model_file, table, target = map(expand_home, (model_file, table, output or STANDARD_STREAM))
    if model_file == table == STANDARD_STREAM:
        fail("The model and the table cannot both be standard input.")
    starts = {name: _numbers(name, text) for name, text in _by_name("start", start).items()}
    with ending_cleanly():
        form, engine = Format(target), default_engine()
        refuse_overwriting(target, table, "table")
        refuse_overwriting(target, model_file, "model")
        text = sys.stdin.buffer.read() if model_file == STANDARD_STREAM else model_file.read_bytes()
        reading = {"decimal": decimal, "header": header, "keep_na": keep_na, "charset": charset}
        task = model_task(
            decoded(text, None)[0], _by_name("data", data), starts, outputs, groups, reading
        )
        with replacing(target) as stream:
            source = source_of(table)
            with progress_bar("Reading", is_long := is_long_to_read(source)) as progress:
                opened = open_table(source, task.reading(threads=engine.threads, progress=progress))
                work = ModelWork(task, opened)
            with progress_bar("Fitting", is_long, LONG_WORK) as progress:
                results = opened.as_arrow(work.answer(engine, progress), for_csv=form.is_text)
            write_results(form if output else None, stream, [results], len(work.group_places))
        report(*dict.fromkeys([*opened.warnings, *work.warnings]))
        report(*[f"Observations missing: {work.missing}"] * bool(work.missing))


def _by_name(flag: str, words: Sequence[str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for word in words or ():
        name, _, text = map(str.strip, word.partition("="))
        if not text or name in named:
            fail(f"--{flag} takes NAME=..., once for each name, and not '{clipped(word)}'.")
        named[name] = text
    return named


def _numbers(name: str, text: str) -> object:
    if None in (numbers := [number_in(each) for each in text.split(",")]):
        fail(f"The start of {clipped(name)} must be numbers, with commas between.")
    return numbers if numbers[1:] else numbers[0]
