import csv
import io

import numpy as np

from probserve.families import find_operation
from probserve.formats.csv.text import Text
from probserve.library import default_engine
from probserve.tables.inputs import Inputs
from probserve.tables.request import read_request
from probserve.tables.scores import Scores
from probserve.tables.summary import Summary


def job_for(route, table, charset=None, **words):
    request = read_request(find_operation(*route.split("/")), {k: str(v) for k, v in words.items()})
    data = table.encode() if isinstance(table, str) else table
    inputs = Inputs(request, Text(data, charset), lambda _: None)
    return (Scores if route.startswith("pdf") else Summary)(inputs, None)


def answer(route, table, **words):
    """What the routes and the commands write, without a process between."""
    table_job = job_for(route, table, **words)
    return b"".join(table_job.write(default_engine().run(table_job.job))).decode()


def sample_of(table, **words):
    return job_for("fit/normal", table, **{"sample": "x"} | words).job.arrays["sample"].tolist()


def columns(text):
    names, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert len(set(names)) == len(names)
    assert all(len(row) == len(names) for row in rows)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def numbers(cells):
    return np.array([float(cell) for cell in cells])
