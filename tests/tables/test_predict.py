"""A regression's predictions for another table, and what takes them."""

import io

import dask
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from typer.testing import CliRunner

import probserve
from probserve import tables
from probserve.cli import app
from tests.tables.support import HOLDERS, assert_same, command, computed, held_as, history

GENERALIZED = "generalized_negative_binomial"
MEANS = ["mean", "mean_lower", "mean_upper"]
OLD, NEW = history(), history(20, seed=1).drop(columns=["visits", "latency"])
MODEL = {"formula": "visits ~ center(age) + plan", "exposure": "hours"}


@pytest.mark.parametrize(
    "formula", ["latency ~ age * plan + C(host)", "latency ~ center(age) + np.log(hours) + service"]
)
def test_against_statsmodels(formula):
    new = NEW[NEW["plan"] != "basic"]  # which has neither all levels nor the same mean
    found = tables.glm("normal", OLD, formula=formula, predict=new, level=0.9)
    want = smf.ols(formula, OLD).fit().get_prediction(new).summary_frame(0.1)
    assert list(found.columns) == [*new.columns, *MEANS, "mu", "sigma", "distribution"]
    assert found[new.columns].equals(new)
    assert_allclose(found[MEANS], want[["mean", "mean_ci_lower", "mean_ci_upper"]], 1e-9)


@pytest.mark.parametrize(
    "term", ["scale(age)", "poly(age, 3)", "bs(age, df=5)", "cr(age, df=4) - 1"]
)
def test_a_row_is_predicted_alike_in_any_company(term):
    whole, few = (
        tables.glm("gamma", OLD, formula=f"latency ~ {term}", predict=OLD[:n]) for n in (600, 2)
    )
    assert_same(few, whole[:2])
    empty = tables.glm("gamma", OLD, formula=f"latency ~ {term}", predict=OLD[:0])
    assert list(empty.columns) == list(whole.columns)


@pytest.mark.parametrize(
    ("fitted", "predicted"),
    [(kind, kind) for kind in HOLDERS]
    + [("dask", "pandas"), ("csv", "dask"), ("polars", "csv"), ("csv", "arrow")],
)
def test_each_row_gets_its_own_groups_fit_from_any_kind_of_table(fitted, predicted, tmp_path):
    old, new = held_as(fitted, OLD, tmp_path / "old"), held_as(predicted, NEW, tmp_path / "new")
    with dask.config.set(scheduler="synchronous"):
        result = tables.glm(GENERALIZED, old, **MODEL, groups=["service", "host"], predict=new)
    assert type(result) is type(tables.pdf("normal", new, sample="age", mu=0, sigma=1))
    found = computed(result)
    assert list(found.columns) == [*NEW.columns, *MEANS, "mu", "alpha", "distribution", "per"]
    for (service, host), rows in NEW.groupby(["service", "host"]):
        own = OLD[(OLD["service"] == service) & (OLD["host"] == host)]
        want = probserve.glm(
            GENERALIZED, own["visits"], design(own), exposure=own["hours"], new_design=design(rows)
        )
        means = np.array([want.means, want.means_lower, want.means_upper]) * rows["hours"].values
        assert_allclose(found.loc[rows.index, MEANS].T, means, 1e-7)
        assert_allclose(found.loc[rows.index, "mu"], want.means, 1e-7)
        assert_allclose(found.loc[rows.index, "alpha"], want.parameters["alpha"], 1e-7)


def design(rows):
    return np.c_[np.ones(len(rows)), rows["age"], rows["plan"] == "gold", rows["plan"] == "trial"]


@pytest.mark.filterwarnings("ignore:The counts are overdispersed")
@pytest.mark.parametrize(
    "scaling",
    [{"exposure": "hours"}, {"formula": "y ~ age + offset(log(hours))"}, {"offset": "logs"}],
)
@pytest.mark.parametrize("name", ["poisson", GENERALIZED, "gamma"])
def test_quantiles_and_draws_are_those_of_the_rows_own_mean(name, scaling):
    old, new = (each.assign(logs=np.log(each["hours"])) for each in (OLD, NEW[:3]))
    old["y"] = old["latency" if name == "gamma" else "visits"]
    found = tables.glm(name, old, **{"formula": "y ~ age"} | scaling, predict=new)
    plain = tables.glm(name, old, sample="y", design=[1, "age"], exposure="hours", predict=new)
    assert_allclose(found[MEANS], plain[MEANS], 1e-7)
    mean, alpha = found["mean"], found.get("alpha")
    want = {
        "poisson": lambda: stats.poisson(mean),
        GENERALIZED: lambda: stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)),
        "gamma": lambda: stats.gamma(alpha, scale=mean / alpha),
    }[name]()
    assert_allclose(tables.quantile(name, found, probability=0.9)["quantile"], want.ppf(0.9))
    assert_allclose(tables.sf(name, found, sample=3)["probability"], want.sf(3))
    draws = tables.draw(name, found, size=20_000, seed=0)["sample"].to_numpy()
    assert_allclose(draws.reshape(3, -1).mean(1), mean, 0.03)
    with pytest.raises(probserve.InvalidInput, match=f"fit of {name}"):
        tables.quantile("normal", found, mu="mean", sigma=1, probability=0.5)


def test_an_intercept_alone_and_a_dot():
    found = tables.glm("normal", OLD, sample="latency", design=[1], predict=NEW)
    assert_allclose(found["mean"], OLD["latency"].mean())
    dot, spelt = (
        tables.glm("normal", OLD[["latency", "age", "plan"]], formula=f, predict=NEW)
        for f in ("latency ~ .", "latency ~ age + plan")
    )
    assert_same(dot, spelt)


def test_rows_that_cannot_be_predicted_are_nan_and_counted():
    old = OLD[(OLD["service"] == "web") | (OLD["plan"] != "gold")]
    new = pd.DataFrame(
        {
            "service": ["db", "db", "web", "cache", "web"],
            "plan": ["gold", "trial", "gold", "gold", None],
        }
    )
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        found = tables.glm("normal", old, formula="latency ~ plan", groups="service", predict=new)
    means = old.groupby(["service", "plan"])["latency"].mean()
    assert_allclose(
        found["mu"], [np.nan, means["db", "trial"], means["web", "gold"], *[np.nan] * 2]
    )
    dependent, absent, undetermined = (str(each.message) for each in caught)
    assert dependent.startswith("Group 'db': the design's columns are not independent")
    assert absent.endswith("have no fit, and give NaN: 1, such as 'cache'.")
    assert undetermined.endswith("give NaN: 2, first in row 0 (from 0).")


def test_a_table_with_no_rows_to_fit_predicts_nothing():
    with pytest.warns(UserWarning, match="no observations|give NaN: 20"):
        found = tables.glm(GENERALIZED, OLD[:0], **MODEL, predict=NEW)
    assert found["mean"].isna().all()


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (NEW.drop(columns="hours"), "no column 'hours' for exposure"),
        (NEW.drop(columns="age"), "no column 'age'"),
        (NEW.assign(plan="platinum"), "'platinum', which is not among its levels"),
        (NEW.assign(age="old"), "holds text"),
        (NEW.assign(hours=-1), "at least 0"),
        ([1, 2], "A table is a path"),
    ],
)
def test_a_fault_in_the_new_table_is_said_to_be_there(new, words):
    with pytest.raises(probserve.InvalidInput, match=f"^In the table to predict: .*{words}"):
        tables.glm(GENERALIZED, OLD, formula="visits ~ age + plan", exposure="hours", predict=new)


def test_new_cells_are_read_as_the_fitted_column_was(tmp_path):
    (path := tmp_path / "new.csv").write_text("code\n007\n")
    old = pd.DataFrame({"y": [1, 2, 5, 7], "code": ["007", "007", "x", "x"]})
    found = tables.glm("normal", old, formula="y ~ code", predict=path)
    assert found["mean"].to_pylist() == pytest.approx([1.5])


@pytest.mark.parametrize("doses", [[2, 10], [10], [1, 2, 10]])
def test_categories_are_numbers_if_the_fitted_column_was(doses):
    old = pd.DataFrame({"dose": [1, 1, 2, 2, 10, 10], "y": [1, 1.2, 2, 2.1, 9.8, 10.3]})
    new = pd.DataFrame({"dose": pd.Categorical(doses)})
    found = tables.glm("normal", old, formula="y ~ dose", predict=new)
    assert_allclose(found["mean"], np.polyval(np.polyfit(old["dose"], old["y"], 1), doses))


@pytest.mark.parametrize("kind", ["pandas", "polars", "csv"])
@pytest.mark.parametrize("is_exposure", [False, True])
@pytest.mark.parametrize("name", ["per", "Per", "mean", "lam", "distribution"])
def test_a_column_named_as_a_result_does_not_change_the_quantiles(
    name, is_exposure, kind, tmp_path
):
    old = pd.DataFrame({"x": [1, 2, 3, 4], name: [2, 1, 2, 1], "y": [40, 23, 59, 36]})
    inputs = {"formula": "y ~ x", "exposure": name * is_exposure, "information": "robust"}
    found = tables.glm("poisson", old, **inputs, predict=held_as(kind, old, tmp_path))
    medians = computed(tables.quantile("poisson", found, probability=0.5))
    assert_allclose(medians["quantile"], stats.poisson.median(medians["mean"]))


def test_an_intercept_needs_no_column():
    found = tables.glm("normal", OLD, formula="latency ~ 1", predict=pd.DataFrame(index=[7]))
    assert found["mean"].to_dict() == {7: pytest.approx(OLD["latency"].mean())}


def test_the_command_writes_what_the_others_read(tmp_path):
    old, new = (held_as("csv", each, tmp_path / n) for n, each in (("old", OLD), ("new", NEW)))
    words = ["glm", GENERALIZED, old, "--formula", MODEL["formula"], "--exposure", "hours"]
    shown = command(*words, "--predict", new, "--level", "0.8").stdout
    want = tables.glm(GENERALIZED, OLD, **MODEL, predict=NEW, level=0.8)
    assert_same(pd.read_csv(io.StringIO(shown)), want)
    for name in ("means.csv", "means.parquet"):
        command(*words, "--predict", new, "-o", tmp_path / name)
        found = command("quantile", GENERALIZED, tmp_path / name, "--probability", "0.9").stdout
        limits = tables.quantile(GENERALIZED, want, probability=0.9)["quantile"]
        assert_allclose(pd.read_csv(io.StringIO(found))["quantile"], limits)
    refused = CliRunner().invoke(app, [*map(str, words), "--predict", str(new), "-o", str(new)])
    assert refused.exit_code == 2
    assert "table to predict" in refused.output


def test_a_column_named_average_of_is_not_used_on_a_guess():
    old = OLD.rename(columns={"hours": "average_of"})
    with pytest.raises(probserve.InvalidInput, match='Say average_of="average_of"'):
        tables.glm("normal", old, formula="latency ~ age")
    found = tables.glm("normal", old, formula="latency ~ age", average_of="average_of")
    want = smf.wls("latency ~ age", OLD, weights=OLD["hours"]).fit()
    assert_allclose(found["p_value"], want.pvalues)


@pytest.mark.parametrize(
    "others", [{}, {"groups": "service", "ridge": [0, 1], "exposure": "hours"}]
)
def test_a_zero_in_a_gamma_regression_is_named_by_its_row(others):
    old = OLD.assign(latency=OLD["latency"].mask(OLD.index.isin([137, 590]), 0))
    with pytest.warns(
        UserWarning, match=r"has a zero.*first in row (137|590) \(from 0\)"
    ) as caught:
        tables.glm("gamma", old, formula="latency ~ age", **others)
    assert others or "137" in str(caught[0].message)


def test_overdispersion_is_told(tmp_path):
    with pytest.warns(UserWarning, match="overdispersed in 2 of 2 fits"):
        tables.glm("poisson", OLD, **MODEL, groups="service")
    done = command("glm", "poisson", held_as("csv", OLD, tmp_path), "--formula", "visits ~ age")
    assert "overdispersed" in done.stderr


def test_a_named_charset_serves_both_tables(tmp_path):
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    old.write_bytes("都市,y\n東京,1\n東京,3\n大阪,4\n大阪,8\n".encode("shift_jis"))
    new.write_bytes("都市\n大阪\n".encode("shift_jis"))
    found = tables.glm("poisson", old, formula="y ~ 都市", predict=new, charset="shift_jis")
    assert_allclose(found["mean"], [6])
    done = command("glm", "poisson", old, "--formula=y~都市", "--predict", new, "--charset=sjis")
    assert done.stdout.splitlines()[1].startswith("大阪,")
