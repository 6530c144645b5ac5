"""From the arguments of a function or a command to a task, and from a task to its frame."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from probserve.engine.arguments import warn_the_caller
from probserve.engine.foreign_arrays import is_instance
from probserve.errors import Error, InvalidInput
from probserve.families import find_operation
from probserve.library import default_engine
from probserve.tables.files import open_table
from probserve.tables.formula import Formula
from probserve.tables.frames import table_of
from probserve.tables.lookup import FIELD, Fits, names_in_a_fit
from probserve.tables.request import TableRequest, Words, read_request
from probserve.tables.table import Table
from probserve.tables.task import Task, warnings_of


def task_of(family: str, distribution: str, arguments: Mapping[str, Any]) -> Task:
    """An argument that is None was not given."""
    given = {name: value for name, value in arguments.items() if value is not None}
    parameters = given.pop(FIELD, None)
    formula = Formula(str(given.pop("formula"))) if family == "glm" and "formula" in given else None
    words = {name: _words(name, value) for name, value in given.items()}
    request = read_request(find_operation(family, distribution), words)
    return Task(request, None if parameters is None else _fits(request, parameters), formula)


def call(family: str, distribution: str, table: Any, arguments: dict[str, Any]) -> Any:
    charset = arguments.pop("charset", None)
    task = task_of(family, distribution, arguments)
    if _is_dask(table):
        from probserve.tables.partitions import lazily

        return lazily(task, table)
    engine = default_engine()
    work = task.prepare(_opened(table, task.names_in_the_header(), charset, task.request.mark))
    result = engine.run(work.job)
    for warning in warnings_of(work, result, engine):
        warn_the_caller(warning)
    return work.inputs.table.as_frame(work.answer(result))


def _fits(request: TableRequest, parameters: Any) -> Fits:
    try:
        source = parameters.compute() if _is_dask(parameters) else parameters
        return Fits(request, _opened(source, names_in_a_fit(request), None, None))
    except Error as error:
        if error.detail.startswith("The parameters"):
            raise
        raise type(error)(f"In the parameters: {error.detail}", field=FIELD) from None


def _opened(table: Any, names: set[str] | None, charset: str | None, mark: str | None) -> Table:
    if isinstance(table, (str, os.PathLike)):
        return open_table(Path(table).expanduser(), names, charset=charset, mark=mark)
    return table_of(table, has_header=names is not None, mark=mark)


def _is_dask(table: object) -> bool:
    return is_instance(table, "dask.dataframe", "DataFrame")


def _words(name: str, value: Any) -> Words:
    if isinstance(value, str) or not isinstance(value, Iterable) or not getattr(value, "ndim", 1):
        return _word(value)
    if hasattr(value, "to_frame") and not is_instance(value, "pandas", "Index"):
        raise InvalidInput(f"{name} takes a column's name, and not the column itself.", field=name)
    return [_word(each) for each in value]


def _word(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    return "NaN" if isinstance(value, float) and math.isnan(value) else str(value)
