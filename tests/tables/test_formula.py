import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.formula.api import glm as reference_glm
from typer.testing import CliRunner

from probserve import InvalidInput, tables
from probserve.cli import app
from tests.tables.support import KINDS, as_pandas, assert_same, history

FRAME = history()
FORMULA = "visits ~ age + C(plan)"


def assert_as_statsmodels(found, formula, frame, **inputs):
    fit = reference_glm(formula, frame, family=sm.families.Poisson(), **inputs).fit(tol=1e-12)
    found = found.set_index("term").loc[fit.params.index]
    assert len(found) == len(fit.params)
    assert_allclose(found.coefficient, fit.params, rtol=1e-7)
    assert_allclose(found.coefficient_error, fit.bse, rtol=1e-6)
    assert_allclose(found.p_value, fit.pvalues, rtol=1e-4)
    assert_allclose(found.loglik, fit.llf)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_for_each_group_and_term(kind):
    table = KINDS[kind](FRAME)
    result = tables.glm("poisson", table, formula=FORMULA, groups="service", exposure="hours")
    assert type(result) is type(table)
    found = as_pandas(result)
    columns = ["term", "coefficient", "coefficient_error", "p_value", "loglik", "status", "reason"]
    assert list(found) == ["service", *columns]
    for service, rows in FRAME.groupby("service"):
        assert_as_statsmodels(found[found.service == service], FORMULA, rows, exposure=rows.hours)


@pytest.mark.parametrize(
    "formula",
    [
        "visits ~ 1",
        "visits ~ plan * age",
        "visits ~ 0 + C(host) + np.log(hours)",
        "visits ~ center(age)",
    ],
)
def test_formulas(formula):
    assert_as_statsmodels(tables.glm("poisson", FRAME, formula=formula), formula, FRAME)


@pytest.mark.parametrize("column", ["visits", "age", "plan"])
def test_a_row_that_lacks_a_value_is_left_out(column, tmp_path):
    frame = FRAME.assign(**{column: FRAME[column].mask(FRAME.index % 7 == 0)})
    frame.set_axis([0] * len(frame)).to_csv(
        path := tmp_path / "a.csv", sep=";", decimal=",", na_rep="NA"
    )
    expected = tables.glm("poisson", frame.dropna(), formula=FORMULA)
    for table in (frame, frame.set_axis([0] * len(frame)), path):
        assert_same(tables.glm("poisson", table, formula=FORMULA), expected)


def test_categories_give_the_order_of_the_levels():
    frame = FRAME.assign(plan=pd.Categorical(FRAME.plan, ["unused", "trial", "gold", "basic"]))
    terms = tables.glm("poisson", frame, formula="visits ~ plan").term.tolist()
    assert terms == ["Intercept", "plan[T.gold]", "plan[T.basic]"]


def test_columns_in_place_of_a_formula():
    inputs = {"ridge": [0, 5], "cox_reid": True}
    found = tables.glm("gamma", FRAME, sample="latency", design=[1, "age"], **inputs)
    assert_same(found, tables.glm("gamma", FRAME, formula="latency ~ age", **inputs))
    assert list(found)[4:] == ["alpha", "se_alpha", "loglik", "status", "reason"]


def test_a_group_that_lacks_a_level_says_so():
    frame = FRAME[(FRAME.service == "web") | (FRAME.plan != "gold")]
    with pytest.warns(UserWarning, match="Group 'db': the design's columns are not independent"):
        found = tables.glm("poisson", frame, formula=FORMULA, groups="service")
    assert found.coefficient.isna().tolist() == (found.service == "db").tolist()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "needs a formula"),
        ({"formula": FORMULA, "sample": "visits"}, "not both"),
        ({"formula": "age"}, "response ~ terms"),
        ({"formula": "visits ~ age +"}, "cannot be used"),
        ({"formula": "visits ~ agee"}, "Did you mean 'age'"),
        ({"formula": "visits ~ np.nothing(age)"}, "cannot be used"),
        ({"formula": "plan ~ age"}, "one column of numbers"),
        ({"formula": "visits ~ np.log(host)"}, r"np.log\(host\) must be"),
        ({"formula": "visits ~ typed"}, r"Row 5 \(from 0\), column 'typed' is not a number"),
        ({"formula": "visits ~ C(latency)"}, "has 1200 levels"),
    ],
)
def test_what_is_refused(inputs, message):
    frame = history(1200).assign(typed=np.where(np.arange(1200) == 5, "1 kg", "1"))
    with pytest.raises(InvalidInput, match=message):
        tables.glm("poisson", frame, **inputs)


def test_the_command(tmp_path):
    FRAME.rename(columns={"age": "my age"}).to_csv(path := tmp_path / "a.csv", index=False)
    line = ["glm", "poisson", str(path), "--formula", "visits ~ `my age` + C(host)"]
    terms = [row[:12].strip() for row in CliRunner().invoke(app, line).stdout.splitlines()]
    assert terms == ["term", "Intercept", "my age", "C(host)[T.1]", "C(host)[T.2]"]


def test_no_route_takes_a_formula(server):
    query = {"formula": "sample ~ 1"}
    assert (
        server.post("/v1/csv/glm/poisson", params=query, content="sample\n1\n").status_code == 404
    )
    assert (
        server.post("/v1/csv/fit/poisson", params=query, content="sample\n1\n").status_code == 422
    )


def test_a_row_of_totals_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("n,y,a\nu,1,1\nu,2,2\nu,3,3\nu,5,4\nTotal,11,10\n")
    with pytest.raises(InvalidInput, match=r"Row 6, .* is the total"):
        tables.glm("poisson", path, formula="y ~ a")


def test_levels_that_differ_only_in_case_are_warned_of():
    frame = FRAME.assign(plan=FRAME.plan.replace("trial", "Gold"))
    with pytest.warns(UserWarning, match="differ only in case"):
        tables.glm("poisson", frame, formula=FORMULA)
