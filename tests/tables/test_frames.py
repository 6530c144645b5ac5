import bz2
import datetime
import decimal
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from typer.testing import CliRunner

import probserve
from probserve import InvalidInput, tables
from probserve.cli import app
from tests.tables.support import KINDS, LABELS, as_pandas, assert_same, history

FRAME = history()
FIT = {"sample": "latency", "groups": LABELS}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_by_two_labels(kind):
    table = KINDS[kind](FRAME)
    result = tables.fit("gamma", table, **FIT)
    assert type(result) is type(table)
    fits = as_pandas(result)
    results = "alpha", "beta", "se_alpha", "se_beta", "loglik", "status", "distribution"
    assert list(fits) == [*LABELS, *results]
    groups = FRAME.groupby(LABELS, sort=False).latency
    assert list(zip(fits.service, fits.host, strict=True)) == [key for key, _ in groups]
    assert_allclose(fits.alpha, [stats.gamma.fit(x, floc=0)[0] for _, x in groups], rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "column"), [("pdf", "density"), ("cdf", "probability"), ("sf", "probability")]
)
def test_scores_follow_the_columns(kind, name, column):
    table = KINDS[kind](FRAME)
    result = getattr(tables, name)("gamma", table, sample="latency", alpha="hours", beta=2)
    assert type(result) is type(table)
    expected = getattr(stats.gamma(FRAME.hours, scale=0.5), name)(FRAME.latency)
    assert_same(result, FRAME.assign(**{column: expected}))


def test_quantiles_and_options():
    found = tables.quantile(
        "exponential", FRAME, probability=-50, lam="hours", is_log=True, upper=True
    )
    assert_allclose(found["quantile"], 50 / FRAME.hours)


def test_loglik_has_each_groups_gradients():
    found = tables.loglik("poisson", FRAME, sample="visits", lam=2, groups="host").set_index("host")
    groups = FRAME.groupby("host", sort=False).visits
    assert_allclose(found.loglik, groups.agg(lambda x: stats.poisson(2).logpmf(x).sum()))
    assert_allclose(found.grad_lam, groups.agg(lambda x: (x / 2 - 1).sum()))


SAVERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    **{
        f"packed.csv.{suffix}": lambda frame, path: frame.to_csv(path, index=False)
        for suffix in ("gz", "bz2", "xz", "zip")
    },
    "packed.csv.zst": lambda frame, path: path.write_bytes(
        pa.compress(frame.to_csv(index=False).encode(), "zstd", asbytes=True)
    ),
    "groups.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
    "misnamed.csv": lambda frame, path: frame.to_parquet(path),
    "folder": lambda frame, path: frame.to_parquet(path, partition_cols=["plan"]),
    "file.arrow": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "stream.arrow": lambda frame, path: pl.from_pandas(frame).write_ipc_stream(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_path_gives_arrow(name, tmp_path):
    SAVERS[name](FRAME, path := tmp_path / name)
    result = tables.fit("gamma", str(path), **FIT)
    assert isinstance(result, pa.Table)
    assert_same(result, tables.fit("gamma", FRAME, **FIT), LABELS)
    inputs = {"sample": "latency", "lam": 1}
    scores = tables.sf("exponential", path, **inputs).select([*FRAME, "probability"])
    assert_same(scores, tables.sf("exponential", FRAME, **inputs), ["latency"])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, None])
def test_a_file_that_is_cut_short_is_refused(pack, tmp_path):
    data = pack(FRAME.to_csv().encode()) if pack else FRAME.to_parquet()
    (path := tmp_path / "cut").write_bytes(data[:-20])
    with pytest.raises(InvalidInput, match="damaged or cut short"):
        tables.fit("gamma", path, **FIT)


def test_a_csv_files_codes_stay_text_in_arrow(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "zip;id;n;w;x\n007;12345678901234567891;3;0,5;1\n8;1;-4;NA;2\n"
    )
    found = tables.pdf("poisson", path, sample="x", lam=1).to_pydict()
    assert (found["zip"], found["id"]) == (["007", "8"], ["12345678901234567891", "1"])
    assert (found["n"], found["w"][0]) == ([3, -4], 0.5)


@pytest.mark.parametrize(
    "column",
    [
        pd.array([1, None, 5], "Int8"),
        pd.array([1, None, 5], "Float32"),
        pd.array([1, None, 5], "int64[pyarrow]"),
        pd.Categorical([1, None, 5]),
        np.array([1, None, 5.0], object),
        np.array([1, "NA", "5"], object),
        np.array([1, np.nan, 5], np.float16),
        np.array([1, np.nan, 5], ">f8"),
        pd.arrays.SparseArray([1, np.nan, 5]),
        [decimal.Decimal(1), None, decimal.Decimal("5.0")],
        ["1", "", " 5"],
    ],
    ids=repr,
)
def test_numbers_as_frames_hold_them(column):
    assert tables.fit("poisson", pd.DataFrame({"sample": column})).lam.tolist() == [3]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "labels",
    [
        ["b", None, "b", None],
        [2.5, np.nan, 2.5, np.nan],
        [0.0, 1.0, -0.0, 1.0],
        [2**62 + 1, 2**62, 2**62 + 1, 2**62],
        [True, False, True, False],
        pd.Categorical(["z", None, "z", None], ["unused", "z"]),
        pd.to_datetime(["2026-01-02", "2026-01-01"] * 2, utc=True),
        [datetime.date(2026, 1, 2), None] * 2,
    ],
    ids=repr,
)
def test_labels_keep_their_type_and_a_missing_one_is_a_group(kind, labels):
    table = KINDS[kind](pd.DataFrame({"groups": labels, "sample": [1, 10, 3, 30]}))
    table = table.replace_schema_metadata() if kind == "arrow" else table  # pandas' own notes
    fits = tables.fit("poisson", table, groups="groups")
    assert as_pandas(fits).lam.tolist() == [2, 20]
    pd.testing.assert_series_equal(as_pandas(fits).groups, as_pandas(table).groups[:2])
    scores = tables.quantile("poisson", table, probability=0.5, parameters=fits)
    assert as_pandas(scores)["quantile"].tolist() == [2, 20, 2, 20]


def test_pandas_keeps_its_index_whose_levels_are_columns():
    frame = FRAME.set_index(LABELS)
    assert_same(tables.fit("gamma", frame, **FIT), tables.fit("gamma", FRAME, **FIT))
    scores = tables.pdf("exponential", frame, sample="latency", lam=1)
    assert scores.index.equals(frame.index)
    assert_allclose(scores.density, np.exp(-frame.latency))
    assert "density" not in frame


def test_a_lazy_polars_frame_and_columns_without_names():
    assert isinstance(tables.fit("gamma", pl.from_pandas(FRAME).lazy(), **FIT), pl.LazyFrame)
    frame = pd.DataFrame([[1, 2], [3, 6]])
    assert tables.fit("poisson", frame, sample=1).lam.tolist() == [4]
    assert tables.fit("poisson", frame, sample=1, header=False).lam.tolist() == [2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_with_a_results_name_is_kept(kind):
    table = KINDS[kind](pd.DataFrame({"sample": [1.0], "probability": [7.0]}))
    found = as_pandas(tables.cdf("uniform", table, low=0, high=4))
    assert found.to_dict("list") == {"sample": [1], "probability_1": [7], "probability": [0.25]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_with_no_rows(kind):
    table = KINDS[kind](FRAME[:0])
    assert len(tables.fit("gamma", table, **FIT)) == 0
    assert len(tables.sf("gamma", table, sample="latency", alpha=1, beta=1)) == 0


def test_vectors_are_lists_of_names_or_numbers():
    fits = tables.fit("dirichlet", FRAME[[*"abc"]] * 100, sample=FRAME.columns[-3:], normalize=True)
    expected = probserve.fit("dirichlet", FRAME[[*"abc"]].to_numpy()).parameters["alpha"]
    assert_allclose(fits[["alpha_a", "alpha_b", "alpha_c"]].iloc[0], expected)
    given = tables.pdf("dirichlet", FRAME, sample=[*"abc"], alpha=expected)
    looked_up = tables.pdf("dirichlet", FRAME, sample=[*"cab"], parameters=fits)
    assert_allclose(looked_up.density, given.density)


@pytest.mark.parametrize(
    ("table", "inputs", "message"),
    [
        (FRAME, {"sample": "latncy"}, "Did you mean 'latency'"),
        (FRAME, {"sample": "plan"}, r"Row 0 \(from 0\), column 'plan' is not a number"),
        (FRAME, {"sample": FRAME.latency}, "a column's name"),
        (FRAME, {"sample": "latency", "weights": "age"}, "column 'age' is weights, which must"),
        (FRAME, {"sample": "latency", "include_covariance": True}, "does not take"),
        (FRAME, {"sample": "latency", "formula": "a ~ b"}, "does not take 'formula'"),
        (pd.DataFrame({"sample": pd.to_timedelta([1], "s")}), {}, "holds duration"),
        (pd.DataFrame({"sample": ["1,234"]}), {}, "may set off thousands"),
        (pa.table({"sample": [1], "groups": [[1]]}), {"groups": "groups"}, "needs labels"),
        (np.ones((2, 2)), {}, "not ndarray"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused(table, inputs, message):
    with pytest.raises(InvalidInput, match=message):
        tables.fit("gamma", table, **inputs)


def test_warnings_point_at_the_caller():
    frame = pd.DataFrame({"groups": ["a", "a", "A ", "A "], "sample": [1, 2, 0, 3]})
    with pytest.warns(UserWarning, match="case|zero") as caught:
        fits = tables.fit("gamma", frame, groups="groups", include_reason=True)
    assert [each.filename for each in caught] == [__file__] * 2
    assert "Group 'A ': an observation has a zero" in str(caught[1].message)
    assert_array_equal(fits[["status", "reason"]], [[0, 0], [2, 4]])


@pytest.mark.parametrize("labels", [["007", "7"], ["a", None], [2023, 2024]])
def test_labels_in_the_names_of_folders(labels, tmp_path):
    pd.DataFrame({"g": labels, "sample": [2, 20]}).to_parquet(tmp_path, partition_cols=["g"])
    fits = tables.fit("poisson", tmp_path, groups="g").sort_by("lam")
    assert fits["g"].to_pylist() == labels


def test_a_column_that_some_files_lack_is_warned_of(tmp_path):
    for file, name in (("a", "x"), ("b", "X")):
        pd.DataFrame({name: [1, 3]}).to_parquet(tmp_path / f"{file}.parquet")
    with pytest.warns(UserWarning, match=r"Files with no column 'x'.*b\.parquet"):
        tables.fit("poisson", tmp_path, sample="x")


def test_results_are_not_written_into_the_table_s_folder(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    done = CliRunner().invoke(app, ["fit", "gamma", str(tmp_path), "-o", f"{tmp_path}/b.parquet"])
    assert (done.exit_code, "would become part of the table" in done.stderr) == (2, True)


def test_the_other_columns_of_a_csv_file_lose_nothing(tmp_path):
    text = "v;n;id;mixed;sample\n1.10;7;-12345678901234567890;1,5;1\n1.1;;1;2.5;2\n"
    (path := tmp_path / "a.csv").write_text(text)
    assert tables.sf("poisson", path, lam=2).select(range(4)).to_pydict() == {
        "v": ["1.10", "1.1"],
        "n": [7, None],
        "id": ["-12345678901234567890", "1"],
        "mixed": ["1,5", "2.5"],
    }


def test_without_the_extras_files_work_and_the_rest_names_them(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"g,sample\na,1\na,3\n"))
    FRAME.to_parquet(tmp_path / "a.parquet")
    script = """
import sys

class Absent:  # Arrow takes a None in sys.modules for pandas itself
    def find_spec(self, name, *_):
        if name.partition(".")[0] in ("pandas", "formulaic", "dask", "distributed"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from typer.testing import CliRunner
from probserve.cli import app
for line in sys.argv[1:]:
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    print(repr(result.stdout + result.stderr))
"""
    lines = {
        "fit poisson a.csv.gz --groups g -o fits.csv --lam 2": "Held fixed",
        "quantile poisson a.csv.gz --probability 0.5 --parameters fits.csv": "a,3,2.0",
        "fit gamma a.parquet --sample latency --groups host": "converged",
        "sf gamma a.csv.gz --alpha 1 --beta 1 -o b.arrow": "''",
        "glm poisson a.csv.gz --formula sample~1": "probserve[tables]",
        "fit poisson a.csv.gz --scheduler tcp://127.0.0.1:1": "probserve[dask]",
    }
    done = subprocess.run(
        [sys.executable, "-c", script, *lines],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    for expected, line in zip(lines.values(), done.stdout.splitlines(), strict=True):
        assert expected in line
