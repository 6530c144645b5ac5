"""Columns as inputs, and results as rows: the same numbers as the library gives."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.csv.support import answer, columns, numbers

VISITS = "clinic,n,days,rate\nb,3,1,2\na,0,2,0.5\nb,NA,1,2\nb,9,4,2\na,1,1,0.5\n"
COUNTS, DAYS, CLINICS = [3, 0, np.nan, 9, 1], [1, 2, 1, 4, 1], [0, 1, 0, 0, 1]
SOIL = "sand,silt,clay\n0.2,0.3,0.5\n0.6,0.3,0.1\n0.1,0.7,0.2\n"
SHARES = [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1], [0.1, 0.7, 0.2]]


def table_of(rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("name", [name for name in DISTRIBUTIONS if name != "dirichlet"])
def test_each_distribution_agrees_with_the_library(name):
    sample = [0, 1, 1, 2, 14, 3] if DISTRIBUTIONS[name].is_discrete else [0.5, 1, 3, 2.25]
    sample = {"binomial": [0, 1, 1], "beta": [0.25, 0.5, 0.125]}.get(name, sample)
    parameters = {each.name: each.example[0] for each in DISTRIBUTIONS[name].parameters}
    table = table_of([["Sample", *parameters], *([x, *parameters.values()] for x in sample)])

    scored = columns(answer(f"pdf/{name}", table, is_log="True"))
    expected = probserve.pdf(name, sample, is_log=True, **parameters).density
    assert_array_equal(numbers(scored["density"]), expected)

    summed = probserve.loglik(name, sample, **parameters)
    expected = {"loglik": summed.loglik} | {f"grad_{k}": v for k, v in summed.gradients.items()}
    assert {k: float(*v) for k, v in columns(answer(f"loglik/{name}", table)).items()} == expected

    fitted = probserve.fit(name, sample)
    errors = {f"se_{k}": v for k, v in fitted.standard_errors.items()}
    expected = fitted.parameters | errors | {"loglik": fitted.loglik, "status": fitted.status}
    reply = columns(answer(f"fit/{name}", table, **dict.fromkeys(parameters, "")))
    assert reply.pop("distribution") == [name]
    assert list(reply) == list(expected)
    assert_array_equal([float(*cells) for cells in reply.values()], list(expected.values()))


def test_rows_come_back_with_a_density():
    table = "id;x;note\n007;0,5;a, b\n008;-1;\n009;;1.10\n"
    assert answer("pdf/uniform", table, sample="x", low=0, high=2) == (
        'id,x,note,density\n007,0.5,"a, b",0.5\n008,-1,,0.0\n009,,1.10,NaN\n'
    )
    assert answer("pdf/uniform", "sample\n3\n", low=0, high=2, is_log=1).endswith("3,-Infinity\n")


def test_a_row_for_each_group_in_order_of_appearance():
    reply = columns(answer("fit/poisson", VISITS, sample="n", groups="CLINIC", exposure="days"))
    assert reply["clinic"] == ["b", "a"]
    assert_allclose(numbers(reply["lam"]), [12 / 5, 1 / 3], rtol=1e-14)


def test_a_parameter_column_gives_each_group_its_own():
    reply = columns(answer("loglik/poisson", VISITS, sample="n", lam="rate", groups="clinic"))
    expected = probserve.loglik("poisson", COUNTS, lam=[2, 0.5], groups=CLINICS)
    assert_array_equal(numbers(reply["loglik"]), expected.loglik)
    assert_array_equal(numbers(reply["grad_lam"]), expected.gradients["lam"])


def test_each_group_has_its_own_gradient_for_a_shared_parameter():
    reply = columns(answer("loglik/poisson", VISITS, sample="n", lam=2, groups="clinic"))
    assert_allclose(numbers(reply["grad_lam"]), [12 / 2 - 2, 1 / 2 - 2], rtol=1e-14)


def test_loglik_sums_over_rows_whose_parameters_differ():
    terms = np.nan_to_num(probserve.pdf("poisson", COUNTS, lam=DAYS, is_log=True).density)
    grouped = columns(answer("loglik/poisson", VISITS, sample="n", lam="days", groups="clinic"))
    assert_allclose(numbers(grouped["loglik"]), np.bincount(CLINICS, terms), rtol=1e-14)
    whole = columns(answer("loglik/poisson", VISITS, sample="n", lam="days"))
    assert_allclose(numbers(whole["loglik"]), [terms.sum()], rtol=1e-14)


def test_a_fit_holds_a_given_parameter():
    reply = columns(answer("fit/normal", VISITS, sample="days", mu="rate", groups="clinic"))
    assert reply["mu"] == ["2.0", "0.5"]
    assert_allclose(numbers(reply["sigma"]), np.sqrt([6 / 3, 2.5 / 2]), rtol=1e-14)


def test_several_columns_are_several_observations():
    table = "gene,a,b,c\ng1,1,2,9\ng2,0,NA,7\n"
    reply = columns(answer("fit/poisson", table, sample="a,b,c", groups="gene", exposure="1,2,3"))
    assert_allclose(numbers(reply["lam"]), [12 / 6, 7 / 4], rtol=1e-14)


def test_dirichlet_takes_a_column_or_number_for_each_component():
    words = {"sample": "sand, silt,clay"}
    scored = columns(answer("pdf/dirichlet", SOIL, alpha="2,3,4", **words))
    expected = probserve.pdf("dirichlet", SHARES, alpha=[2, 3, 4]).density
    assert_array_equal(numbers(scored["density"]), expected)

    summed = columns(answer("loglik/dirichlet", SOIL, alpha="2,3,clay", **words))
    alphas = [[2, 3, row[2]] for row in SHARES]
    expected = probserve.pdf("dirichlet", SHARES, alpha=alphas, is_log=True).density.sum()
    assert_allclose(numbers(summed["loglik"]), [expected], rtol=1e-14)

    fitted = columns(answer("fit/dirichlet", SOIL, **words))
    estimates = [float(*fitted[f"alpha_{name}"]) for name in ("sand", "silt", "clay")]
    assert_array_equal(estimates, probserve.fit("dirichlet", SHARES).parameters["alpha"])


def test_a_table_with_no_rows():
    assert answer("pdf/poisson", "sample,lam\n") == "sample,lam,density\n"
    assert (
        answer("fit/poisson", "sample,g\n", groups="g")
        == "g,lam,se_lam,loglik,status,distribution\n"
    )
    assert answer("loglik/poisson", "sample,g,lam\n", groups="g") == "g,loglik,grad_lam\n"
    assert columns(answer("fit/poisson", "sample\n"))["status"] == ["2"]
    assert columns(answer("loglik/poisson", "sample,lam\n"))["loglik"] == ["0.0"]


@pytest.mark.parametrize("route", ["pdf/poisson", "loglik/poisson"])
def test_labels_come_back_as_sent_but_never_as_formulas(route):
    plain = [
        "007",
        "7",
        "7.0",
        "NA",
        "1,5",
        "a,b",
        'say "hi"',
        "a\r\nb",
        "東京",
        "-3",
        "-1.5e-3",
        "",
    ]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=2", " =3", "\r4", '=A1&","', "-"]
    table = table_of([["=g", "sample"], *([label, 1] for label in plain + formulas)])
    reply = columns(answer(route, table, groups="=g", lam=1))
    assert reply["'=g"] == plain + ["'" + formula for formula in formulas]


def test_a_formula_far_down_a_column_of_numbers_is_defused_too():
    table = "sample;other\n" + "1;-0,5\n" * 300 + "1;-1+2\n"
    assert columns(answer("pdf/poisson", table, lam=1))["other"][-2:] == ["-0.5", "'-1+2"]


def test_a_result_keeps_its_name_when_a_column_has_it():
    assert answer("pdf/uniform", "sample,density\n1,9\n", low=0, high=2) == (
        "sample,density_1,density\n1,9,0.5\n"
    )
    assert columns(answer("fit/poisson", "sample,status\n1,ok\n", groups="status")).keys() >= {
        "status",
        "status_1",
    }


@pytest.mark.parametrize(
    ("route", "words", "field", "message"),
    [
        ("pdf/exponential", {"lam": "n"}, "lam", "Row 3, column 'n' is lam, which must be finite"),
        ("pdf/exponential", {"lam": -1}, "lam", "^lam must be finite and greater than 0"),
        ("pdf/uniform", {"low": "n", "high": 5}, "high", "Row 5, column 'n' is too large"),
        ("pdf/uniform", {"low": 1, "high": "days"}, "high", "Row 2, column 'days' is high"),
        ("fit/poisson", {"exposure": -1}, "exposure", "^exposure must be finite and"),
        ("fit/normal", {"mu": "rate"}, "mu", "Row 3, column 'rate' is mu, which is held fixed"),
        ("pdf/exponential", {"lam": "0,5"}, "lam", "one number with a decimal point"),
        ("pdf/exponential", {}, "lam", "no column 'lam'"),
        ("pdf/gamma", {"scale": 1}, "scale", "beta is 1/scale"),
        ("pdf/poisson", {"lam": 1, "is_log": "maybe"}, "is_log", "true or false"),
        ("pdf/poisson", {"lam": 1, "sample": 2}, "sample", "must name a column"),
        ("pdf/poisson", {"lam": 1, "sample": "n,days"}, "sample", "one column"),
        ("loglik/poisson", {"lam": 1, "sample": "n,2025"}, "sample", "no column '2025'"),
        ("fit/poisson", {"sample": 2025, "weights": "days"}, "sample", "no column '2025'"),
        ("fit/poisson", {"sample": "n,"}, "sample", "nothing beside"),
        ("fit/poisson", {"weights": "1,2"}, "weights", "one for each of the sample's columns"),
        ("fit/poisson", {"decimal": "dot"}, "decimal", "point, comma"),
        ("fit/dirichlet", {}, "sample", "at least 2"),
    ],
)
def test_a_wrong_input_is_named(route, words, field, message):
    with pytest.raises(probserve.InvalidInput, match=message) as caught:
        answer(route, VISITS, **{"sample": "n"} | words)
    assert caught.value.field == field
