import csv
import io
from dataclasses import replace

import numpy as np

from probserve.families import find_operation
from probserve.formats.csv.writing import csv_of
from probserve.library import default_engine
from probserve.tables.request import read_request
from probserve.tables.sources.csv import CsvTable
from probserve.tables.task import Task, warnings_of


def job_for(route, table, charset=None, **words):
    request = read_request(find_operation(*route.split("/")), {k: str(v) for k, v in words.items()})
    data = table.encode() if isinstance(table, str) else table
    task = Task.of(replace(request, charset=charset))
    return task.prepare(CsvTable(data, task.reading()))


def written(work, result):
    return list(csv_of([work.inputs.table.as_arrow(work.answer(result), for_csv=True)]))


def labels_of(work):
    return [work.groups.name(group) for group in range(len(work.groups))]


def warnings_for(route, table, **words):
    work = job_for(route, table, **words)
    return " ".join(warnings_of(work, default_engine().run(work.job)))


def answer(route, table, **words):
    """What the routes and the commands write, without a process between."""
    table_job = job_for(route, table, **words)
    return b"".join(written(table_job, default_engine().run(table_job.job))).decode()


def sample_of(table, **words):
    return job_for("fit/normal", table, **{"sample": "x"} | words).job.arrays["sample"].tolist()


def columns(text):
    names, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert len(set(names)) == len(names)
    assert all(len(row) == len(names) for row in rows)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def numbers(cells):
    return np.array([float(cell) for cell in cells])
