"""Labels, and columns that are only passed on, keep their values and find their own fits."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from probserve import InvalidInput, tables
from tests.tables.support import command

NIGHT = [datetime.datetime(2024, 10, 27, hour, 30, tzinfo=datetime.UTC) for hour in (0, 1, 2)]
LABELS = {
    "the hour that comes twice": pa.array(NIGHT, pa.timestamp("us", "Europe/Berlin")),
    "UTC": pa.array(NIGHT, pa.timestamp("ms", "UTC")),
    "nanoseconds": pa.array([1, 2, 1000], pa.timestamp("ns", "America/New_York")),
    "times": pa.array([1000, 2000, None], pa.time64("ns")),
    "float32": pa.array([0.1, 0.7, None], pa.float32()),
    "floats": pa.array([1e22, 1e-7, 3]),
    "past 2^53": pa.array([2**53, 2**53 + 1, None]),
    "decimals": pa.array([decimal.Decimal("1.10"), decimal.Decimal(7), None]),
    "codes": pa.array(["+4420123", "12E3", "12000"]),
    "Namibia": pa.array(["NA", None, "NaN"]),
    "Booleans": pa.array([True, False, None]),
}
OURS_ALONE = {
    "spaces": pa.array(["a", " a", "a "]),
    "empty": pa.array(["", None, " "]),
    "bytes": pa.array([b"\xff", b"a", None]),
    "durations": pa.array([1, 90_000, None], pa.duration("s")),
}
MEANS = [2, 20, 200]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*differ only in case")


def medians(table, fits):
    found = tables.quantile("poisson", table, probability=0.5, parameters=fits)
    return np.asarray(found["quantile"]).tolist()


def rows_with(labels):
    return pa.table({"g": labels, "sample": MEANS})


@pytest.mark.grid
@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "arrow"])
@pytest.mark.parametrize("name", LABELS | OURS_ALONE)
def test_a_fit_that_we_wrote_matches_its_table(name, suffix, tmp_path):
    pq.write_table(rows := rows_with((LABELS | OURS_ALONE)[name]), path := tmp_path / "a.parquet")
    command("fit", "poisson", path, "--groups", "g", "-o", fits := tmp_path / f"fits.{suffix}")
    for table in (path, rows, pl.from_arrow(rows), rows.to_pandas(types_mapper=pd.ArrowDtype)):
        assert medians(table, fits) == MEANS


@pytest.mark.parametrize("name", LABELS)
def test_so_does_one_that_polars_or_pandas_wrote(name, tmp_path):
    rows, path = rows_with(LABELS[name]), tmp_path / "fits.csv"
    tables.fit("poisson", pl.from_arrow(rows), groups="g").write_csv(path)
    assert medians(rows, path) == MEANS
    fits = tables.fit("poisson", rows.to_pandas(types_mapper=pd.ArrowDtype), groups="g")
    fits.to_csv(path, index=False)
    assert medians(rows, path) == medians(rows, fits) == MEANS


def test_an_instant_is_the_same_in_any_zone():
    fits = tables.fit("poisson", rows_with(LABELS["UTC"]), groups="g")
    assert medians(rows_with(LABELS["the hour that comes twice"]).to_pandas(), fits) == MEANS


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (["NA", "a", "b"], pa.array([None], pa.string())),
        (["a", "b", "c"], ["a "]),
        ([2**53, 1, 2], [2**53 + 1]),
        (LABELS["the hour that comes twice"].take([0, 2, None]), LABELS["UTC"][1:2]),
    ],
    ids=str,
)
def test_no_label_takes_a_neighbours_fit(known, new):
    fits = tables.fit("poisson", rows_with(known), groups="g")
    with pytest.warns(UserWarning, match="are not in the parameters"):
        assert_array_equal(medians(pa.table({"g": new}), fits), [np.nan])


def dictionary(indices, values, kind="int8"):
    return pa.DictionaryArray.from_arrays(pa.array(indices, kind), values)


MANY = [dictionary(range(100), [f"{letter}{n}" for n in range(100)]) for letter in "abc"]


@pytest.mark.parametrize(
    "chunks",
    [
        [dictionary([0, 1, 2, 1], ["a", "b", "a"])],
        [dictionary([0, 1, None, 1], ["a", None]), dictionary([1, 0], [None, "b"])],
        [dictionary([0, 1, 2, 3], [np.nan, 0.0, -0.0, None])],
        [dictionary([1, None], pa.array(["a", "b"], pa.string_view()), "uint32")],
        [dictionary([127, None, 0], [str(n) for n in range(128)])],
        MANY,
    ],
    ids=["repeats", "nulls", "floats", "views", "full", "over 127"],
)
def test_a_dictionary_column_is_its_values(chunks, tmp_path):
    column = pa.chunked_array(chunks)
    sample = np.arange(len(column)) + 1
    rows, plain = (pa.table({"g": g, "sample": sample}) for g in (column, column.to_pylist()))
    expected = tables.fit("poisson", plain, groups="g")
    found = tables.fit("poisson", rows, groups="g")
    assert found.drop_columns("g") == expected.drop_columns("g")
    assert found["g"].to_pylist() == [g if g == g else None for g in expected["g"].to_pylist()]
    assert medians(rows, expected) == medians(plain, expected)
    terms = (tables.glm("poisson", each, formula="sample ~ 0 + C(g)") for each in (rows, plain))
    assert len({frozenset(each["term"].to_pylist()) for each in terms}) == 1
    with pa.ipc.new_stream(path := tmp_path / "a.arrow", rows.schema) as stream:
        stream.write_table(rows)
    for name in ("b.arrow", "b.parquet", "b.csv"):
        command("pdf", "poisson", path, "--lam", 1, "-o", tmp_path / name)
        assert medians(tmp_path / name, expected) == medians(plain, expected)


def test_integers_of_128_bits(tmp_path):
    labels, sample = (
        pl.Series(v, dtype=pl.Int128) for v in ([2**127 - 1, 2**127 - 2, None], MEANS)
    )
    frame = pl.DataFrame({"g": labels, "sample": sample})
    fits = tables.fit("poisson", frame, groups="g")
    assert (fits["g"].to_list(), medians(frame, fits)) == (labels.to_list(), MEANS)
    frame.write_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(InvalidInput, match=r"Int128.*as a decimal or as text"):
        tables.fit("poisson", path)


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize(
    "cells",
    [
        ["+4420123", "+1"],
        ["12E3", "7"],
        [str(2**53 + 1), "1"],
        ["555 123 456", "7"],
        ["0.1", "0.10"],
    ],
    ids=str,
)
def test_a_code_that_is_passed_on_is_unchanged(cells, delimiter, tmp_path):
    x = "0,5" if delimiter == ";" else "0.5"
    text = f"code{delimiter}sample\n" + "".join(f"{cell}{delimiter}{x}\n" for cell in cells)
    (path := tmp_path / "a.csv").write_text(text)
    assert tables.sf("exponential", path, lam=1)["code"].to_pylist() == cells
    written = command("sf", "exponential", path, "--lam", 1).stdout.splitlines()
    assert [row.split(",")[0] for row in written[1:]] == cells


def test_a_list_in_quotes_is_no_decimal_number(tmp_path):
    (path := tmp_path / "a.csv").write_text('ids,sample\n"1,2",3\n"4,5",6\n')
    assert tables.sf("exponential", path, lam=1)["ids"].to_pylist() == ["1,2", "4,5"]


@pytest.mark.parametrize(
    "cell", ["-007", "192.168.100.200", "1234567890.123456789", "9,007,199,254,740,993"]
)
def test_more_cells_that_a_number_would_change(cell, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"sample;code\n1;{cell}\n")
    assert tables.pdf("poisson", path, lam=1)["code"].to_pylist() == [cell]


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_periods_that_pandas_saved(kind, tmp_path):
    frame = pd.DataFrame({"g": pd.period_range("2020-01", periods=2, freq="M"), "sample": [2, 20]})
    getattr(frame, f"to_{kind}")(path := tmp_path / "rows")
    words = [sys.executable, "-m", "probserve", "fit", "poisson", path, "--groups", "g", "-o", "-"]
    (fits := tmp_path / "fits.csv").write_bytes(subprocess.check_output(words))
    assert pd.read_csv(fits).g.tolist() == ["2020-01", "2020-02"]
    assert medians(frame, fits) == medians(path, fits) == [2, 20]


def test_an_index_that_pandas_saved_as_a_range(tmp_path):
    frame = pd.DataFrame({"sample": [2, 20, 5]}, pd.RangeIndex(2020, 2023, name="year"))
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert tables.fit("poisson", path, groups="year")["year"].to_pylist() == [2020, 2021, 2022]


def test_nested_columns_are_passed_on_and_are_no_labels(tmp_path):
    frame = pl.DataFrame({"g": [["a"], ["b"]], "pair": [{"k": "a"}] * 2, "sample": [1, 2]})
    for write in (frame.write_ipc, frame.write_parquet):
        write(path := tmp_path / "rows")
        assert tables.draw("poisson", path, lam=1, size=2)["g"].to_pylist() == [*map(list, "aabb")]
        with pytest.raises(InvalidInput, match="groups needs labels"):
            tables.fit("poisson", path, groups="g")
