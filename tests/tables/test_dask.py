"""On a real cluster of two worker processes, results are those in memory."""

import os
import signal
import warnings
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from probserve import InvalidInput, tables
from probserve.cli import app
from probserve.tables.cluster import workers
from tests.support.clusters import running_cluster
from tests.tables.support import LABELS, assert_same, command, history

FRAME = history().sort_values("plan", ignore_index=True)  # so no partition has every level
FRAME.loc[::17, ["latency", "visits", "a"]] = np.nan
FRAME.loc[:160, "latency"] = np.nan  # a whole partition
FRAME["is_seen"] = (FRAME.index < 400) | (FRAME.host > 0)  # some partitions are all exact
FITS = tables.fit("gamma", FRAME, sample="latency", groups=LABELS)


@pytest.fixture(scope="module")
def client():
    with running_cluster() as client:
        yield client


def spread(frame=FRAME):
    parts = dd.from_pandas(frame, npartitions=4)
    return dd.concat([parts.partitions[:1].head(0, compute=False), parts])


def assert_as_in_memory(name, distribution, order=(), frame=FRAME, **inputs):
    function = getattr(tables, name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        lazy, expected = (function(distribution, t, **inputs) for t in (spread(frame), frame))
        assert isinstance(lazy, dd.DataFrame)
        assert list(lazy.columns) == list(expected.columns)
        assert_same(lazy.compute(), expected, order)


GNB = "generalized_negative_binomial"
WHOLE_FITS = [
    *[(name, {"sample": "latency"}) for name in ("uniform", "normal", "gamma", "exponential")],
    *[(name, {"sample": "visits"}) for name in ("poisson", "negative_binomial", GNB, "gamma")],
    ("normal", {"sample": ["age", "hours"], "weights": "hours", "mu": 1}),
    ("normal", {"sample": "latency", "weights": 0}),
    ("gamma", {"sample": "latency", "beta": 2}),
    ("gamma", {"sample": "latency", "alpha": 2, "beta": 1}),
    ("gamma", {"sample": "age"}),
    ("poisson", {"sample": "visits", "exposure": "hours"}),
    ("negative_binomial", {"sample": "visits", "p": 0.4}),
    ("negative_binomial", {"sample": "host"}),
    (GNB, {"sample": "host"}),
    (GNB, {"sample": "visits", "exposure": "hours"}),
    (GNB, {"sample": "visits", "mu": 3}),
    ("dirichlet", {"sample": [*"abc"], "weights": "hours"}),
    ("dirichlet", {"sample": [*"ab"]}),
    ("gamma", {"sample": "latency", "observed": "is_seen", "truncated_above": 99}),
    ("gamma", {"sample": "latency", "observed": 1}),
    ("gamma", {"sample": "latency", "observed": 0}),
    ("uniform", {"sample": "age", "observed": "is_seen"}),
    ("student_t", {"sample": "latency", "observed": "is_seen"}),
    (GNB, {"sample": "visits", "exposure": "hours", "observed": "is_seen"}),
]


@pytest.mark.parametrize(("distribution", "inputs"), WHOLE_FITS, ids=str)
def test_every_estimator_spans_partitions(distribution, inputs):
    with dask.config.set(scheduler="synchronous"):
        assert_as_in_memory("fit", distribution, include_reason=True, **inputs)


@pytest.mark.parametrize(
    ("name", "distribution", "order", "inputs"),
    [
        ("sf", "gamma", (), {"sample": "latency", "parameters": FITS}),
        ("quantile", "poisson", (), {"probability": 0.9, "lam": "hours"}),
        ("loglik", "normal", (), {"sample": "age", "mu": "hours", "sigma": 2}),
        ("loglik", "poisson", LABELS, {"sample": "host", "lam": 2, "groups": LABELS}),
        ("fit", "gamma", LABELS, {"sample": "latency", "groups": LABELS}),
        ("fit", "gamma", (), {"sample": "latency"}),
        ("fit", GNB, (), {"sample": "visits"}),
        ("fit", "weibull", (), {"sample": "latency", "observed": "is_seen"}),
        ("goodness", GNB, LABELS, {"sample": "visits", "groups": LABELS, "replicates": 19}),
        ("glm", GNB, ["host", "term"], {"formula": "visits ~ age + C(plan)", "groups": "host"}),
        ("glm", "poisson", ["plan", "term"], {"formula": "visits ~ plan", "groups": "plan"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_on_a_cluster(client, name, distribution, order, inputs):
    assert_as_in_memory(name, distribution, order, **inputs)


@pytest.mark.grid
@pytest.mark.parametrize("form", ["persisted", "indexed", "read"])
@pytest.mark.parametrize(
    ("name", "order", "inputs"),
    [
        ("fit", (), {"sample": "latency"}),
        ("fit", LABELS, {"sample": "latency", "groups": LABELS}),
        ("glm", ["host", "term"], {"formula": "latency ~ plan", "groups": "host"}),
    ],
    ids=["whole", "by label", "regression"],
)
def test_frames_as_dask_holds_them(client, tmp_path, form, name, order, inputs):
    frame = FRAME.assign(plan=pd.Categorical(FRAME.plan, ["trial", "gold", "basic"]))
    frame = frame.assign(service=frame.service.mask(frame.index % 5 == 0))
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=100)
    held = {
        "persisted": lambda: spread(frame).persist(),
        "indexed": lambda: spread(frame).set_index("host"),
        "read": lambda: dd.read_parquet(path, split_row_groups=True),
    }[form]()
    function = getattr(tables, name)
    assert_same(
        function("gamma", held, **inputs).compute().fillna({"service": ""}),
        function("gamma", frame, **inputs).fillna({"service": ""}),
        order,
    )


def test_warnings_come_when_the_result_is_computed(client):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        scores = tables.sf("gamma", spread(), sample="latency", parameters=FITS[1:])
        cased = FRAME.assign(plan=FRAME.plan.where(FRAME.index > 99, "GOLD"))
        fits = tables.fit("normal", spread(cased), sample="age", groups="plan")
    with pytest.warns(UserWarning, match=r"In partition \d: Rows whose labels are not in"):
        scores.compute()
    with pytest.warns(UserWarning, match="differ only in case"):
        fits.compute()


@pytest.mark.parametrize("groups", [None, "host"])
def test_a_bad_value_is_named_by_its_partition(client, groups):
    frame = spread(FRAME.assign(weights=np.where(FRAME.index == 152, -1, 1)))
    with pytest.raises(InvalidInput, match=r"In partition 2: Row 2 \(from 0\), column 'weights'"):
        tables.fit("normal", frame, sample="age", groups=groups, weights="weights").compute()


def test_what_is_refused(client):
    with pytest.raises(InvalidInput, match="glm needs groups"):
        tables.glm("poisson", spread(), formula="visits ~ age")
    with pytest.raises(InvalidInput, match="no column 'x'"):
        tables.fit("gamma", spread(), sample="x")
    varying = spread(FRAME.assign(mu=FRAME.index // 150))
    with pytest.raises(InvalidInput, match="differs by partition"):
        tables.fit("normal", varying, sample="age", mu="mu").compute()
    for term in ("I(age > np.median(age))", "I(age - age.mean())", "lag(age)", "I(age.cumsum())"):
        with pytest.raises(InvalidInput, match="Compute that as a column first"):
            tables.glm("poisson", spread(), formula=f"visits ~ {term}", groups="host")


@pytest.mark.one_case
@pytest.mark.parametrize(
    "terms",
    [
        "center(age) * plan",
        "poly(age, 3) + scale(hours)",
        "bs(age, df=5)",
        "cr(age, df=3) - 1",
        "C(center(age) > 0.1)",
        "service + plan + offset(log(hours))",
    ],
)
def test_a_formulas_statistics_are_those_of_the_whole_table(client, terms):
    frame = FRAME.sort_values("age", ignore_index=True)
    inputs = {"formula": f"visits ~ {terms}", "groups": "host"}
    assert_as_in_memory("glm", "poisson", ["host", "term"], frame, **inputs)


def test_draws_are_those_of_the_whole_table(client, tmp_path):
    inputs = {"parameters": FITS, "size": 3, "seed": 7}
    assert_as_in_memory("draw", "gamma", **inputs)
    assert_as_in_memory("draw", "dirichlet", alpha=[1, 2, "hours"], seed=1)
    expected = tables.draw("gamma", FRAME, **inputs)["sample"]
    last = tables.draw("gamma", spread(), **inputs).partitions[-1]["sample"].compute()
    assert last.tolist() == expected[-450:].tolist()
    for number in range(6):
        FRAME[100 * number :][:100].to_parquet(tmp_path / f"{number}.parquet")
    found = tables.draw("gamma", dd.read_parquet(tmp_path), **inputs)["sample"].compute()
    assert found.tolist() == expected.tolist()
    unseeded = tables.draw("normal", spread(), mu=0, sigma=1)["sample"]
    assert unseeded.compute().tolist() == unseeded.compute().tolist()
    assert unseeded.compute().is_unique


def test_dates_are_labels(client):
    frame = FRAME.assign(day=pd.to_datetime(FRAME.host, unit="D"))
    assert_as_in_memory("fit", "gamma", ["day"], frame, sample="latency", groups="day")


def test_a_partition_does_not_choose_its_own_decimal_mark():
    frame = pd.DataFrame({"sample": ["1.234", "2.345", "1,5", "2,5"]})
    with dask.config.set(scheduler="synchronous"):
        assert_as_in_memory("fit", "gamma", frame=frame, decimal="comma")
        with pytest.raises(InvalidInput, match="Set decimal to comma"):
            tables.fit("gamma", spread(frame)).compute()


def test_a_task_computes_on_one_thread(client):
    def threads():
        return workers.engine().cpu.describe()["threads"]

    assert client.submit(threads).result() == 1


@pytest.mark.one_case
@pytest.mark.parametrize(
    ("name", "order", "inputs"),
    [("sf", (), {"parameters": FITS}), ("fit", LABELS, {"groups": LABELS}), ("fit", (), {})],
    ids=["scores", "by label", "whole"],
)
def test_a_worker_is_killed_in_the_middle(client, tmp_path, name, order, inputs):
    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())

    def fatal_once(partition, partition_info=None):
        if partition_info["number"] == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return partition

    frame = spread().map_partitions(fatal_once, meta=spread()._meta)
    function = getattr(tables, name)
    found = function("gamma", frame, sample="latency", **inputs).compute()
    assert int((tmp_path / "killed").read_text()) in before
    assert_same(found, function("gamma", FRAME, sample="latency", **inputs), order)


@pytest.mark.one_case
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_commands_take_a_scheduler(client, kind, tmp_path):
    getattr(FRAME, f"to_{kind}")(path := tmp_path / f"a.{kind}", index=False)
    fits, scores = tmp_path / "fits.csv", tmp_path / "scores.parquet"

    def command(name, *words):
        flags = "--sample", "latency", "--scheduler", client.scheduler.address
        done = CliRunner().invoke(app, list(map(str, (name, "gamma", path, *flags, *words))))
        assert done.exit_code == 0, done.output
        return done

    assert "missing" in command("fit", "--groups", "service,host", "-o", fits).stderr
    assert_same(pd.read_csv(fits), FITS, LABELS)
    command("sf", "--parameters", fits, "-o", scores)
    assert_same(
        pd.read_parquet(scores), tables.sf("gamma", FRAME, sample="latency", parameters=FITS)
    )
    assert command("fit").stdout.split()[:2] == ["alpha", "beta"]


def test_predictions_on_a_cluster(client, tmp_path):
    model = {"formula": "latency ~ scale(age) + plan", "groups": "host"}
    wanted = tables.glm("gamma", FRAME, **model, predict=FRAME)
    lazy = tables.glm("gamma", spread(FRAME), **model, predict=spread(FRAME))
    assert_same(lazy.compute(), wanted, rtol=1e-7)
    with pytest.raises(InvalidInput, match="to predict: There is no column 'age'"):
        tables.glm("gamma", spread(FRAME), **model, predict=spread(FRAME[["host", "plan"]]))
    FRAME.to_csv(path := tmp_path / "a.csv", index=False)
    words = "glm", "gamma", path, "--formula", model["formula"], "--groups=host", "--predict", path
    here, there = map(pd.read_csv, both_ways(client, tmp_path, "csv", *words))
    assert_same(there, here, rtol=1e-7)


def test_workers_read_the_names_of_folders_as_we_do(client, tmp_path):
    frame = pd.DataFrame({"zip": ["007", "7"], "sample": [1, 3]})
    frame.to_parquet(tmp_path, partition_cols=["zip"])
    words = "fit", "poisson", str(tmp_path), "--groups", "zip", "-o", "-"
    done = CliRunner().invoke(app, [*words, "--scheduler", client.scheduler.address])
    assert {row[:5] for row in done.stdout.splitlines()[1:]} == {"007,1", "7,3.0"}


def test_the_commands_read_a_folder_alike_with_and_without_a_cluster(client, tmp_path):
    (folder := tmp_path / "rows" / "year=2024").mkdir(parents=True)
    FRAME[:2][["visits"]].to_parquet(folder / "a.parquet")
    plans = FRAME[2:76][["visits", "plan"]].astype({"plan": "category"})
    plans.to_parquet(folder / "000000_0", index=False, row_group_size=10)
    (folder / "_SUCCESS").touch()
    for words in (["pdf", "--lam", "2"], ["fit", "--groups", "plan,year"]):
        line = [words[0], "poisson", str(folder.parent), "--sample=visits", *words[1:], "-o-"]
        here = command(*line).stdout.splitlines()
        there = command(*line, "--scheduler", client.scheduler.address).stdout
        assert sorted(there.splitlines()) == sorted(here)
        assert len(here) == (77 if words[0] == "pdf" else 3)


def test_a_csv_files_factors_are_read_alike_on_a_cluster(client, tmp_path):
    text = "g,y,zip,land\na,1,007,NA\na ,2,007,DE\na,4,8,DE\na,4,8,FR\na,2,007,FR\n"
    (path := tmp_path / "a.csv").write_text(text)
    line = ["glm", "poisson", str(path), "--formula", "y ~ C(zip) + land", "--groups", "g"]
    here, there = command(*line), command(*line, "--scheduler", client.scheduler.address)
    assert [row.split()[:2] for row in there.stdout.splitlines()[1:]] == [
        ["a", term] for term in ("Intercept", "C(zip)[T.8]", "land[T.FR]")
    ]
    assert "keep_na" in here.stderr
    assert "keep_na" in there.stderr


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_late_partitions_error_leaves_the_old_output(client, suffix, tmp_path):
    (folder := tmp_path / "rows").mkdir()
    for number in range(8):
        pd.DataFrame({"sample": [1], "lam": [7 - 2 * (number // 7) * 7]}).to_parquet(
            folder / f"{number}.parquet"
        )
    (output := tmp_path / f"out.{suffix}").write_text("yesterday")
    line = ["pdf", "poisson", folder, "-o", output, "--scheduler", client.scheduler.address]
    done = CliRunner().invoke(app, list(map(str, line)))
    assert (done.exit_code, "In partition 7" in done.stderr) == (2, True)
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("yesterday", 2)


def both_ways(client, folder, name, *words):
    for side, flags in (("here", []), ("there", ["--scheduler", client.scheduler.address])):
        command(*words, "-o", folder / f"{side}.{name}", *flags)
        yield folder / f"{side}.{name}"


def test_a_csv_files_cells_come_back_alike_from_a_cluster(client, tmp_path):
    (path := tmp_path / "a.csv").write_text("g;x;v\na ;1,5;1,10\nb;1.234;NA\nb;;5\n")
    pd.DataFrame({"g": ["a", "b"], "lam": [1, 1e-3]}).to_parquet(fits := tmp_path / "fits")
    words = "sf", "exponential", path, "--sample=x", "--parameters", fits, "--decimal=comma"
    here, there = both_ways(client, tmp_path, "csv", *words)
    assert here.read_text() == there.read_text()
    here, there = both_ways(client, tmp_path, "parquet", *words)
    assert str(pq.read_table(here).to_pylist()) == str(pq.read_table(there).to_pylist())


@pytest.mark.one_case
@pytest.mark.grid
@pytest.mark.parametrize("name", ["fit", "loglik"])
@pytest.mark.parametrize(
    "labels",
    [
        pa.array([Decimal("1.50"), Decimal("123456.25"), Decimal(7)], pa.decimal128(12, 2)),
        pa.array([bytes([n]) * 16 for n in range(3)], pa.binary(16)).cast(pa.uuid()),
        pa.array(pd.period_range("2020-01", periods=3, freq="M")),
    ],
    ids=["decimals", "UUIDs", "periods"],
)
def test_labels_of_rarer_types_on_a_cluster(client, tmp_path, name, labels):
    (rows := tmp_path / "rows").mkdir()
    for number in range(3):
        pq.write_table(pa.table({"g": labels, "sample": [1, 2, 3]}), rows / f"{number}.parquet")
    words = name, "poisson", rows, "--groups=g", "--lam=2"
    here, there = (pq.read_table(each) for each in both_ways(client, tmp_path, "parquet", *words))
    assert here["g"].type == there["g"].type
    assert_allclose(*(sorted(each["loglik"].to_pylist()) for each in (here, there)))


def test_bins_as_labels(client):
    frame = FRAME.assign(bin=pd.cut(FRAME.age, 3))
    assert_as_in_memory("fit", "gamma", ["bin"], frame, sample="latency", groups="bin")
