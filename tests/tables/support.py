import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from probserve.cli import app

LABELS = ["service", "host"]
KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
HOLDERS = [*KINDS, "csv", "parquet", "dask"]


def held_as(kind, frame, folder):
    if kind in KINDS:
        return KINDS[kind](frame)
    if kind == "dask":
        return dd.from_pandas(frame, npartitions=3)
    folder.mkdir(exist_ok=True)
    getattr(frame, f"to_{kind}")(folder / "table", index=False)
    return folder / "table"


def computed(result):
    is_lazy = isinstance(result, dd.DataFrame)
    with dask.config.set(scheduler="synchronous"):
        return result.compute() if is_lazy else as_pandas(result)


def command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def history(rows=600, seed=0):
    random = np.random.default_rng(seed)
    host, age = random.integers(0, 3, rows), random.uniform(-1, 1, rows)
    shares, hours = random.dirichlet([2, 3, 4], rows), random.uniform(0.5, 2, rows)
    return pd.DataFrame(
        {
            "service": random.choice(["web", "db"], rows),
            "host": host,
            "latency": random.gamma(2 + host, 1.5),
            "visits": random.poisson(hours * random.gamma(2, np.exp(1 + age / 2) / 2)),
            "age": age,
            "hours": hours,
            "plan": random.choice(["basic", "gold", "trial"], rows),
            **dict(zip("abc", shares.T, strict=True)),
        }
    )


def as_pandas(result):
    return result if isinstance(result, pd.DataFrame) else result.to_pandas()


def assert_same(found, expected, order=(), rtol=1e-9):
    """`order` names the columns by which rows that may come in any order are sorted."""
    found, expected = as_pandas(found), as_pandas(expected)
    assert list(found.columns) == list(expected.columns)
    if order:
        found, expected = (
            each.sort_values(list(order), key=lambda column: column.astype(str))
            for each in (found, expected)
        )
    for name, column in expected.items():
        if "f" in (column.dtype.kind, found[name].dtype.kind):
            assert_allclose(found[name].astype(float), column, rtol=rtol, err_msg=name)
        else:
            assert list(map(str, found[name])) == list(map(str, column)), name
