"""What a model's text means, and what is said of each mistake."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probserve
from probserve.operators import OPERATORS

X = np.array([0.5, -1, 2, 0.25])
DATA = {"y": [1.0, 2, 0, 4], "x": X, "short": [1.0, 2], "X": np.ones((4, 2)), "site": [0, 1, 1, 0]}


def value_of(expression, **data):
    return probserve.model_loglik(f"it = {expression}", data, outputs="it").outputs["it"]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_by_name(name):
    other = np.array([2, -1, 0.5, 0.0])
    assert_array_equal(
        value_of(f"{name}(x, z)", x=X, z=other), probserve.elementwise(name, X, other).result
    )


FUNCTIONS = {
    name: getattr(np, name)
    for name in ("exp", "expm1", "log", "log1p", "sqrt", "abs", "tanh", "sin", "cos")
}
FUNCTIONS |= {
    "sigmoid": lambda x: np.exp(special.log_expit(x, dtype=np.longdouble)),
    "softplus": lambda x: np.logaddexp(0, x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_over_the_whole_range(kernels, name):
    sizes = np.r_[0, 5e-324, 1e-310, 1e-20, 1e-8, 0.3, 1, 2.5, 40, 709.5, 720, 1e5, 1.7e308, np.inf]
    x = np.r_[sizes, -sizes, np.nan]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x).astype(float)
    assert_allclose(value_of(f"{name}(x)", x=x), expected, rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-2 ** 2 + 2 ** -1 + 2 ** 3 ** 2", 508.5),
        ("1 + 2 * 3 - 4 / 8 + -7 % 3", 8.5),
        ("007 + 1e1 + .5 + 2.", 19.5),
        ("0 < x <= 0.5", [1, 0, 0, 1]),
        ("where(x > 0, x, 9) + (x == 2) + (x != 2) * 0", [0.5, 9, 3, 0.25]),
        ("x - sum(x) / len(x)", X - X.mean()),
        ("x[3] + x[(x > 0) * 2]", [2.25, 0.75, 2.25, 2.25]),
        (" + ".join(["1"] * 1900), 1900),
    ],
    ids=lambda each: str(each)[:20],
)
def test_expressions(expression, expected):
    assert_allclose(value_of(expression, x=X), expected, rtol=1e-15)


def test_layout_of_the_text():
    text = (
        "\ufeff# a comment; with ( and ~\r\nparameter lambda>0 ; ; parameter 1 > µ >= -1\r"
        "`my y` ~ normal(µ  # the mean\n  * Sepal.Length,\n\tsigma=lambda,)\n\nparameter = 2"
    )
    found = probserve.model_loglik(text, {"my y": X, "Sepal.Length": 2}, {"lambda": 3, "µ": 0.5})
    assert_allclose(found.loglik, stats.norm.logpdf(X, 1, 3).sum())
    assert list(found.gradients) == ["lambda", "µ"]


def test_names_that_are_also_those_of_fields():
    text = "parameter u[2]; parameter model; device ~ normal(u[groups] + model, keep)"
    data = {"device": X, "groups": [0, 1, 1, 0], "keep": 2}
    found = probserve.model_loglik(text, data, {"u": [0, 1], "model": 1}, groups=[0, 0, 1, 1])
    assert_allclose(found.loglik, stats.norm.logpdf(X, [1, 2, 2, 1], 2).reshape(2, 2).sum(1))


def test_a_frame_is_data_and_what_is_not_used_is_not_read():
    frame = pd.DataFrame({"y": pd.array([1, None, 3], "Int64"), "name": list("abc"), 7: 0})
    found = probserve.model_loglik("y ~ poisson(2)", frame)
    assert (found.loglik, found.missing) == (
        pytest.approx(stats.poisson.logpmf([1, 3], 2).sum()),
        1,
    )
    with pytest.raises(probserve.InvalidInput, match="another order"):
        probserve.model_loglik("y ~ poisson(x)", {"y": frame.y, "x": frame.y[::-1]})


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u1", "i2", "u4", "i4", "i8", "?", "g"])
def test_arrays_of_any_dtype_and_layout(dtype):
    rng = np.random.default_rng(0)
    y, design = (
        rng.integers(0, 2, 1400).astype(dtype)[::-2],
        rng.integers(0, 2, (3, 700)).astype(dtype).T,
    )
    text, at = "parameter b[3]; y ~ poisson(exp(X @ b))", {"b": [0.1, -0.2, 0.3]}
    found = probserve.model_loglik(text, {"y": y, "X": design}, at)
    plain = probserve.model_loglik(text, {"y": y.astype(float), "X": design.astype(float, "C")}, at)
    assert (found.loglik, *found.gradients["b"]) == (plain.loglik, *plain.gradients["b"])


MISTAKES = {
    "y ~ normal(a + xx, 1)": "xx is not defined, and is not in data. The nearest is 'x'",
    "y ~ normal(A, 1)": "The nearest is 'a'",
    "y ~ normal(a, qqq)": "declare `parameter qqq`",
    "y ~ nromal(a, 1)": "The nearest is 'normal'",
    "y ~ bernoulli(a)": "Write binomial(p)",
    "y ~ dirichlet(a)": "no distribution 'dirichlet'",
    "y ~ normal(expp(a), 1)": "The nearest is 'exp'",
    "y ~ normal(np.log(a), 1)": "The nearest is 'log'",
    "y ~ normal(inv_logit(a), 1)": "The nearest is 'sigmoid'",
    "y ~ normal(a + short, 1)": "y has length 4, but short has length 2",
    "z = x * short": "x has length 4, but short has length 2",
    "y ~ normal(a ^ 2, 1)": "write **",
    "parameter b; y ~ normal(a, 1)": "The parameter b is not used",
    "parameter b; z = b; y ~ normal(a, 1)": "The parameter b is not used",
    "y ~ normal(0, a)": "Declare `parameter a > 0`",
    "parameter b[2]; s = b[site]; y ~ normal(a, s)": "Declare `parameter b[2] > 0`",
    "y ~ normal(a, -1)": "normal's sigma must be finite and greater than 0",
    "y ~ normal(a, x)": "The first that is not is x[1]",
    "y ~ normal(a, 1, weights=x)": "weights must be finite and at least 0",
    "x ~ normal(a, 1, observed=y)": "R's coding",
    "x ~ normal(a, 1, weights=a)": "weights must be data",
    "x ~ normal(a, 1, sample_upper=y)": "sample_upper must be at least the sample",
    "x ~ normal(a, 1, sample_upper=y, observed=1)": "does not go with",
    "x ~ normal(a, 1, truncated_below=y, truncated_above=2)": "must be greater than",
    "y ~ binomial(sigmoid(a))": "unless trials= is given",
    "y ~ binomial(sigmoid(a), 9)": "too many arguments. It is binomial(p), and by name: trials",
    "y ~ binomial(sigmoid(a), trials=4.5)": "whole number",
    "y ~ gamma(1, scale=exp(a))": "Here, beta is 1/scale",
    "y ~ gamma(exp(a))": "gamma lacks beta",
    "y ~ gamma(1, alpha=exp(a))": "given alpha twice",
    "y ~ normal(a, 1, exposure=2)": "does not take 'exposure'",
    "y ~ mixture(0.5, normal(a, 1), poisson(1), exposure=2)": "Give exposure once",
    "y ~ mixture(0.5, normal(a, 1, observed=site), normal(0, 1))": "about the sample",
    "y ~ mixture(2, normal(a, 1), normal(0, 1))": "from 0 to 1",
    "y ~ mixture(0.5, a, normal(0, 1))": "A distribution and its arguments must stand here",
    "y ~ a + x": "as in y ~ normal(a + b * x, sigma)",
    "y - a ~ normal(0, 1)": "Left of ~ stands data, or a parameter",
    "a ~ poisson(1)": "its prior must be too",
    "z = normal(a, 1)": "stands only right of ~",
    "z = exp(a, 1)": "exp takes one argument",
    "z = a * X": "only left of @",
    "z = x * X @ short": "w * (X @ b)",
    "z = x @ x": "sum(a * b)",
    "z = X @ x": "X has 2 columns, but x has length 4",
    "z = X @ a": "a scalar stands right of @",
    "z = x[4]": "from 0 to 3",
    "z = x[-1]": "from 0 to 3",
    "z = x[0.5]": "from 0 to 3",
    "z = short[y] + a": "from 0 to 1. The first that is not is y[1]",
    "z = x[a]": "rests on a parameter",
    "z = a[0]": "This is a scalar",
    "z = x[0:2]": "no slices",
    "z = [1, 2]": "belongs in data",
    "z = later; later = 1": "used before it is assigned",
    "z = z + 1": "used before it is assigned",
    "a = 2": "already defined on line 2",
    "x = 2": "is in data too",
    "loglik = a": "Rename loglik",
    "x[0] = 1": "Only a name",
    "z <- 1": "not <-",
    "z = x > 0 and a": "logical_and",
    "z = 2x": "2 * x",
    "z = x +": "not a whole expression",
    "z = (x": "never closed",
    "z = x]": "matches no bracket",
    "z =": "not complete",
    "exp(a)": "A statement is",
    "z = 'text'": "cannot stand in a model",
    "z = __import__(x)": "no function",
    "z = x.__class__": "is not defined",
    "z = \0": "cannot stand in a model",
    "parameter b, c": "one parameter at a time",
    "parameter b > x": "numbers as its bounds",
    "parameter b = 1": "a start in parameters",
    "parameter 2 < b < 1": "No number lies between",
    "parameter b[0]": "a whole number above 0",
    "parameter b[len(a)]": "a vector in data",
    "parameter b[levels(site)]": "a table's column",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gives_its_line_and_what_to_write(line):
    outputs = ["loglik"] * line.startswith("loglik")
    ending = "\ny ~ normal(a, 1)" * ("~" not in line)
    with pytest.raises(probserve.InvalidInput) as raised:
        probserve.model_fit(f"# first\nparameter a\n\n{line}{ending}", DATA, outputs=outputs)
    assert str(raised.value).startswith("Line 4: ")
    assert MISTAKES[line] in str(raised.value)


def test_the_line_is_that_of_the_mistake_within_a_statement():
    for wrong in ("xx", "short", "x x", "foo(x)"):
        with pytest.raises(probserve.InvalidInput, match=r"^Line 3: "):
            probserve.model_loglik(f"y ~ normal(\n  x +\n  {wrong},\n  1)", DATA)


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"parameters": {"b": [0, 0]}}, "parameters", "no value for s"),
        ({"parameters": {"b": 0, "ss": 1}}, "parameters", "The nearest is 's'"),
        ({"parameters": {"b": [0, 0, 0], "s": 1}}, "b", r"declared as \[2\]"),
        ({"parameters": {"b": 0, "s": -1}}, "s", "outside its declared bounds"),
        ({"outputs": ["maen"]}, "outputs", "The nearest is 'mean'"),
        ({"data": [1, 2]}, "data", "must be a mapping"),
        ({"model": 3}, "model", "must be text"),
        ({"model": "# nothing"}, "model", "nothing to compute"),
        ({"groups": [0, 1]}, "groups", "as long as some of the model's data"),
        ({"groups": [0, 1, 1, 2], "num_groups": 2}, "groups", r"groups\[3\]"),
        ({"dtype": "float32"}, "dtype", "float64"),
        ({"device": "gpu"}, "device", "CPU only"),
    ],
)
def test_a_bad_request(changes, field, words):
    text = "parameter b[2]; parameter s > 0; mean = X @ b; y ~ normal(mean, s)"
    request = {"model": text, "data": DATA, "parameters": {"b": [0, 0], "s": 1}} | changes
    with pytest.raises(probserve.Error, match=words) as raised:
        probserve.model_loglik(**request)
    assert raised.value.field == field


@pytest.mark.parametrize("index", [2, -1, 0.5, 1e300, -math.inf, 2**63])
def test_an_index_outside_its_vector_is_refused(index):
    data = {"y": np.zeros(600), "site": np.r_[np.zeros(599), index]}
    with pytest.raises(probserve.InvalidInput) as raised:
        probserve.model_loglik("parameter u[2]; y ~ normal(u[site], 1)", data, {"u": [0, 1]})
    assert (raised.value.field, raised.value.index) == ("site", [599])


@pytest.mark.parametrize(
    "text",
    [
        "z = " + "(" * 5000 + "1" + ")" * 5000,
        "z = " + "-" * 10**4 + "x",
        "z = " + "x ** " * 2000 + "x",
        "y ~ " + "hurdle(0.5, " * 40 + "poisson(1)" + ")" * 40,
        "z0 = x\n"
        + "".join(f"z{n + 1} = z{n} - sum(z{n})\n" for n in range(600))
        + "z600 ~ normal(0, 1)",
    ],
    ids=range(5),
)
def test_what_would_take_too_long_to_plan_is_refused(text):
    with pytest.raises(probserve.TooLarge):
        probserve.model_loglik(text, DATA)


def test_without_the_extension_it_is_refused_by_name(monkeypatch):
    from tests.support import backends

    monkeypatch.setattr(probserve.library, "default_engine", lambda: backends.engine("scipy"))
    for function in (probserve.model_loglik, probserve.model_fit):
        with pytest.raises(probserve.DeviceUnavailable, match="native extension"):
            function("parameter a; y ~ normal(a, 1)", DATA, {"a": 0})
