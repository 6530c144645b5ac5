import contextlib

import formulaic
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.formula.api import glm as reference_glm
from typer.testing import CliRunner

from probserve import InvalidInput, tables
from probserve.cli import app
from probserve.tables.calls import task_of
from probserve.tables.sources.frames import table_of
from tests.tables.support import HOLDERS, KINDS, as_pandas, assert_same, computed, held_as, history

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
    is_lacking = (found.service == "db") & found.term.str.contains("gold")
    assert found.coefficient.isna().tolist() == is_lacking.tolist()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "needs a formula"),
        ({"formula": FORMULA, "sample": "visits"}, "not both"),
        ({"formula": "age"}, "response ~ terms"),
        ({"formula": "visits ~ age +"}, "cannot be used"),
        ({"formula": "visits ~ agee"}, "Did you mean 'age'"),
        ({"formula": "visits ~ np.nothing(age)"}, "'np.nothing', which it does not"),
        ({"formula": "plan ~ age"}, "'plan' holds text"),
        ({"formula": "visits ~ np.log(host)"}, r"np.log\(host\) must be"),
        ({"formula": "visits ~ log(typed)"}, "'typed' holds text"),
        ({"formula": "visits ~ C(`my age`)"}, "has 1200 levels"),
        ({"formula": "visits ~ C(I(age))"}, "has 1200 levels"),
        ({"formula": "visits + host ~ age"}, "one column of numbers"),
        ({"formula": "C(host) ~ age"}, "one column of numbers"),
        ({"formula": "visits ~ age | host"}, "response ~ terms"),
        ({"formula": "visits ~ lag(age)"}, "'lag', which it does not support. Compute"),
        ({"formula": "visits ~ I(age > np.median(age))"}, "'np.median'"),
        ({"formula": "visits ~ C(plan, contr.sum)"}, "'contr.sum'"),
        ({"formula": "visits ~ log(C(host))"}, r"C\(\) inside another"),
        ({"formula": "visits ~ log(hours, 2)"}, "takes one value"),
        ({"formula": "visits ~ poly(age, hours)"}, "where a constant must be"),
        ({"formula": "visits ~ bs(age, df=1)"}, "cannot use bs"),
        ({"formula": "visits ~ center(log(host))"}, "not finite"),
        ({"formula": "visits ~ age:offset(hours)"}, "a term of its own"),
        ({"formula": "visits ~ age - offset(hours)"}, "a term of its own"),
        ({"formula": "visits ~ offset(hours)", "offset": 1}, "not both"),
        ({"formula": "visits ~ C(host, levels=[0, 2])"}, "is '1', which is not among its levels"),
        ({"formula": "visits ~ C(plan, Treatment('free'))"}, "reference that is not among"),
        ({"formula": "visits ~ " + "*".join(f"I(age + {n})" for n in range(30))}, "too many terms"),
        ({"formula": "visits ~ " + ":".join(f"C(host + {n})" for n in range(30))}, "too many"),
        ({"formula": "visits ~ " + ":".join(f"C(host + {n})" for n in range(9))}, "10000 columns"),
        ({"formula": f"visits ~ I({'-' * 5000}age)"}, "not a valid term"),
        ({"formula": "visits ~ C(latency)"}, "has 1200 levels"),
    ],
)
def test_what_is_refused(inputs, message):
    frame = history(1200).assign(typed=np.where(np.arange(1200) == 5, "1 kg", "1"))
    with pytest.raises(InvalidInput, match=message):
        tables.glm("poisson", frame.assign(**{"my age": frame.age}), **inputs)


def test_the_command(tmp_path):
    FRAME.rename(columns={"age": "my age"}).to_csv(path := tmp_path / "a.csv", index=False)
    line = ["glm", "poisson", str(path), "--formula", "visits ~ `my age` + C(host)"]
    terms = [row[:12].strip() for row in CliRunner().invoke(app, line).stdout.splitlines()]
    assert terms == ["term", "Intercept", "my age", "C(host)[T.1]", "C(host)[T.2]"]


def test_a_row_of_totals_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("n,y,a\nu,1,1\nu,2,2\nu,3,3\nu,5,4\nTotal,11,10\n")
    with pytest.raises(InvalidInput, match=r"Row 6, .* is the total"):
        tables.glm("poisson", path, formula="y ~ a")


def test_levels_that_differ_only_in_case_are_warned_of():
    frame = FRAME.assign(plan=FRAME.plan.replace("trial", "Gold"))
    with pytest.warns(UserWarning, match="differ only in case"):
        tables.glm("poisson", frame, formula=FORMULA)


def design_of(formula, frame=FRAME, **inputs):
    task = task_of("glm", "poisson", {"formula": formula, **inputs})
    work = task.prepare(table_of(frame))
    return pd.DataFrame(work.job.arrays["design"], columns=work.inputs.column_names("design"))


@pytest.mark.parametrize(
    "terms",
    [
        *("plan * service * C(host)", "0 + plan:service", "plan:service", "plan:service:C(host)"),
        *("age:plan", "age + age:plan", "plan / age", "age %in% plan", "(plan + service + age)**2"),
        *("plan + plan:service:C(host)", "service:age + plan * hours - 1", "2:age + {age + hours}"),
        *("poly(age, 3) * service", "poly(age, degree=2, raw=True)", "scale(age):center(hours)"),
        *("bs(age, df=5)", "bs(age, knots=[-0.5, 1 / 3], degree=2, include_intercept=True)"),
        *("0 + cr(age, df=4) + cc(hours, df=3, constraints='center')", "log(center(age) + 2)"),
        *("C(plan, contr.treatment('gold'))", "C(plan, Treatment(reference='trial')):service"),
        *("C(host, levels=[2, 0, 1])", "0 + C(host, contr.treatment(base=1))", "C(age > 0)"),
        *("I(plan == 'gold') + I(-age ** 2 / 3)", "np.log1p(hours) + np.sqrt(np.abs(age))"),
    ],
)
def test_the_design_is_the_one_that_formulaic_would_run(terms):
    expected = pd.DataFrame(formulaic.model_matrix(terms, FRAME)).astype(float)
    pd.testing.assert_frame_equal(design_of(f"visits ~ {terms}"), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(v^2)", [4e10, 9e10]),
        ("I(v^2 + 1)", [4e10 + 1, 9e10 + 1]),
        ("I(v^(2 + 1))", [8e15, 27e15]),
        ("I(-v^2)", [-4e10, -9e10]),
        ("C(v):I(v**2)", [0, 9e10]),
        ("Sepal.Length", [1, 4]),
        ("sqrt(Sepal.Length)", [1, 2]),
        ("log2(yield)", [3, 4]),
        ("log2(log)", [1, 0]),
        ("abs(C - scale)", [4, 4]),
        ("C(Treatment)", [0, 1]),
        ("C(Treatment, Treatment('b'))", [1, 0]),
        ("I(`a b` - a_b)", [-8, -16]),
        ("I((log > 1) + (log > 0))", [2, 1]),
        ("I(1 < Sepal.Length < 5)", [0, 1]),
    ],
)
def test_names_and_arithmetic(term, expected):
    numbers = {
        "Sepal.Length": [1, 4],
        "yield": [8, 16],
        "log": [2, 1],
        "C": [1, 2],
        "scale": [5, 6],
    }
    others = {"y": 1, "v": np.int32([200_000, 300_000]), "a b": [1, 2], "a_b": [9, 18]}
    frame = pd.DataFrame(numbers | others | {"Treatment": [*"ab"]})
    assert design_of(f"y ~ {term}", frame).iloc[:, -1].tolist() == expected


@pytest.mark.parametrize(
    "code",
    [
        "open('{}', 'w')",
        "I(__import__('os').mkdir('{}'))",
        "{{[open('{}', 'w') for _ in (1,)]}}",
        "I(age.to_csv('{}'))",
        "np.save('{}', age)",
        "C(plan, levels=open('{}', 'w'))",
        "C(plan, Treatment(open('{}', 'w')))",
        "bs(age, df=open('{}', 'w').fileno())",
        'I(f\'{{open("{}", "w")}}\')',
        "I((lambda: open('{}', 'w'))())",
        "age %{{open('{}', 'w')}}% age",
    ],
)
def test_nothing_is_run(code, tmp_path):
    with pytest.raises(InvalidInput):
        tables.glm("poisson", FRAME, formula=f"visits ~ {code.format(tmp_path / 'ran')}")
    assert not list(tmp_path.iterdir())


PIECES = [*"~+-*/:^()[]{},.`'\"%=<01 ", "**", "%in%", "1e999", "levels=", "df=", "True", "'gold'"]
PIECES += ["age", "plan", "host", "C(", "I(", "log(", "offset(", "bs(", "poly(", "scale(", "cr("]


@settings(max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_gives_another_kind_of_error(terms):
    with contextlib.suppress(InvalidInput):
        assert len(design_of(f"visits ~ {terms}", FRAME[:20])) == 20


def test_a_dot_is_every_column_with_no_other_role():
    frame = FRAME[["visits", "age", "plan", "hours", "host", "a"]]
    found = design_of(
        "I(2 * visits) ~ . + offset(a) + I(age^2)", frame, groups="host", exposure="hours"
    )
    assert list(found) == ["Intercept", "age", "plan[T.gold]", "plan[T.trial]", "I(age ** 2)"]
    assert list(design_of("visits ~ . - PLAN - a", frame)) == ["Intercept", "age", "hours", "host"]
    with pytest.raises(InvalidInput, match="may or may not be meant as weights"):
        design_of("visits ~ .", frame.assign(weights=2))


def test_an_offset():
    found = tables.glm("poisson", FRAME, formula="visits ~ age + offset(log(hours)) + offset(a)")
    assert_as_statsmodels(found, "visits ~ age", FRAME, offset=np.log(FRAME.hours) + FRAME.a)
    found = tables.glm("poisson", FRAME, formula="visits ~ age", offset="a", exposure="hours")
    assert_as_statsmodels(found, "visits ~ age", FRAME, offset=np.log(FRAME.hours) + FRAME.a)


def test_rows_that_a_function_makes_nan_are_counted():
    with pytest.warns(
        UserWarning, match=rf"I\(sqrt\(age\) > 0.5\) is NaN: {(FRAME.age < 0).sum()}"
    ):
        found = tables.glm("poisson", FRAME, formula="visits ~ I(sqrt(age) > 0.5)")
    expected = tables.glm("poisson", FRAME[FRAME.age >= 0], formula="visits ~ I(age > 0.25)")
    assert_allclose(found.coefficient, expected.coefficient)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("levels", "term"),
    [
        (["DE", "NA", None], "f"),
        (["", "a", None], "f"),
        (["10115", "80331", None], "f"),
        (pd.array([2**53, 2**53 + 1, None], "Int64"), "C(f)"),
    ],
    ids=str,
)
def test_in_a_frame_text_is_a_factor_and_only_null_is_missing(kind, levels, term):
    table = KINDS[kind](pd.DataFrame({"y": [2, 6, 99], "f": levels}))
    found = as_pandas(tables.glm("poisson", table, formula=f"y ~ {term}"))
    assert found.term.tolist() == ["Intercept", f"{term}[T.{levels[1]}]"]
    assert_allclose(found.coefficient, np.log([2, 3]))


def test_in_csv_na_is_missing_unless_it_is_kept(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,land\n2,DE\n6,NA\n6,NA\n8, FR \n99,\n")
    with pytest.warns(UserWarning, match="'land' is NA: 2. .*keep_na"):
        assert len(tables.glm("poisson", path, formula="y ~ land")) == 2
    found = tables.glm("poisson", path, formula="y ~ land", keep_na=True).to_pydict()
    assert found["term"] == ["Intercept", "land[T.FR]", "land[T.NA]"]
    assert_allclose(found["coefficient"], np.log([2, 4, 3]))


def test_in_csv_codes_and_mistyped_numbers_are_refused_outside_c(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,zip,dose\n2,80331,10\n6,01067,9\n6,01067,1 kg\n")
    with pytest.raises(InvalidInput, match=r"Row 3, column 'zip' has a leading zero.*C\(\)"):
        tables.glm("poisson", path, formula="y ~ zip")
    with pytest.raises(InvalidInput, match="Row 4, column 'dose' is not a number"):
        tables.glm("poisson", path, formula="y ~ dose")
    found = tables.glm("poisson", path, formula="y ~ C(zip)")
    assert found["term"].to_pylist() == ["Intercept", "C(zip)[T.80331]"]


def terms_of(table, formula, **inputs):
    found = computed(tables.glm("poisson", table, formula=formula, **inputs))
    return dict(zip(found.term, found.coefficient.round(8), strict=True))


SMALL = pd.DataFrame(
    {"y": [1, 2, 5, 6, 9, 11], "a": [*"rrqqpp"], "x": [-1, -1, 3, 5, 4, 7], "g": 1}
)


@pytest.mark.parametrize(
    ("cells", "terms", "warning"),
    [
        ("None,None,5,5,10,10", ["5", "None"], None),
        ("5,5.0,5,10,10.00,20", ["10", "20"], None),
        ("NaN,#N/A,5,5,10,10", ["10"], "left out because 'a' is NaN: 2"),
        ("N/A,N/A,b,b,c,c", ["b", "c"], "N/A was read as a level"),
        ("1.1,1.1,1.10,1.10,2,2", ["1.10", "2"], "trailing zeros"),
    ],
)
def test_the_levels_of_a_csv_column(cells, terms, warning, tmp_path):
    path = held_as("csv", SMALL.assign(a=cells.split(",")), tmp_path)
    with pytest.warns(UserWarning, match=warning) if warning else contextlib.nullcontext():
        assert [*terms_of(path, "y ~ C(a)")][1:] == [f"C(a)[T.{term}]" for term in terms]


@pytest.mark.parametrize("kind", HOLDERS)
@pytest.mark.parametrize("formula", ["y ~ b", "y ~ b:x", "b ~ I(b * x)", "y ~ I(b == TRUE) + x"])
def test_booleans_are_numbers(kind, formula, tmp_path):
    frame = SMALL.assign(b=[True, False] * 3)
    expected = terms_of(frame.astype({"b": int}), formula)
    assert terms_of(held_as(kind, frame, tmp_path), formula, groups="g") == expected


@pytest.mark.filterwarnings("ignore:.*Rows left out because")
@pytest.mark.parametrize("kind", ["pandas", "dask"])
@pytest.mark.parametrize("terms", ["a + log(x)", "center(log(x))", "C(log(x) > 1.5)"])
def test_a_row_that_a_function_makes_nan_gives_no_level_or_statistic(kind, terms):
    found = terms_of(held_as(kind, SMALL, None), f"y ~ {terms}", groups="g")
    assert found == terms_of(SMALL[2:], f"y ~ {terms}")


def test_categories_that_partitions_found_are_sorted():
    table = held_as("dask", SMALL, None).astype({"a": "category"})
    assert terms_of(table, "y ~ a", groups="g") == terms_of(SMALL, "y ~ a")


@pytest.mark.parametrize(("formula", "ridge"), [("y ~ x", [0, 1]), ("y ~ a", [0, 1, 2])])
def test_a_ridge_for_each_term_on_dask(formula, ridge):
    found = terms_of(held_as("dask", SMALL, None), formula, groups="g", ridge=ridge)
    assert found == terms_of(SMALL, formula, ridge=ridge)


def test_a_saved_index_is_no_part_of_a_dot(tmp_path):
    frame = SMALL[["y", "x"]].set_axis(pd.Index([3, 1, 4, 15, 9, 2], name="id"))
    frame.to_parquet(path := tmp_path / "a.parquet")
    for table in (frame, path, pa.Table.from_pandas(frame)):
        assert [*terms_of(table, "y ~ .")] == ["Intercept", "x"]


@pytest.mark.parametrize("spline", ["cr", "cs", "cc"])
def test_a_cubic_spline_leaves_room_for_an_intercept(spline):
    fits = [
        tables.glm("poisson", FRAME, formula=f"visits ~ {n} + {spline}(age, df=4)") for n in "01"
    ]
    assert [len(fit) for fit in fits] == [4, 4]
    assert_allclose(fits[0].loglik, fits[1].loglik, equal_nan=False)


def test_numbered_columns(tmp_path):
    SMALL.to_csv(path := tmp_path / "a.csv", header=False, index=False)
    found = terms_of(path, "#1 ~ I(#3) + `#2`", header=False)
    assert [*found.values()] == [*terms_of(SMALL, "y ~ x + a").values()]
