"""An unknown name gets a suggestion only if it is a good one."""

import pytest

import probserve
from probserve.distributions import DISTRIBUTIONS
from probserve.families import find_model, find_operation


def message(function, *arguments, **named):
    with pytest.raises(probserve.InvalidInput) as raised:
        function(*arguments, **named)
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "family", "subject", "model"),
    [
        ("elemwise_add", "elementwise", "add", "elementwise_add"),
        ("broadcast_minus", "elementwise", "sub", "elementwise_sub"),
        ("mx.nd.multiply", "elementwise", "mul", "elementwise_mul"),
        ("_Not_Equal", "elementwise", "not_equal", "elementwise_not_equal"),
        ("_grad_add", "elementwise", "grad_add", "elementwise_grad_add"),
        ("_power_scalar", "elementwise", "power", "elementwise_power"),
        ("_backward_hypot", "elementwise", "hypot", "elementwise_hypot_grad"),
        ("random_pdf_gamma", "pdf", "gamma", "pdf_gamma"),
        ("_backward_pdf_poisson", "pdf", "poisson", "pdf_poisson_grad"),
        ("Normal", "fit", "normal", "pdf_normal"),
    ],
)
def test_mxnets_names_are_mapped(name, family, subject, model):
    assert message(find_operation, family, name).endswith(f"The nearest is '{subject}'.")
    assert message(find_model, name).endswith(f"The nearest is '{model}'.")


@pytest.mark.parametrize("name", ["cauchy", "laplace", "rayleigh", "elemwise_add", "", 3])
def test_an_unlike_name_gets_the_list(name):
    assert message(probserve.pdf, name, 1).endswith(f"There are: {', '.join(DISTRIBUTIONS)}.")


def test_a_model_is_suggested_or_the_forms_are_listed():
    assert "The nearest is 'pdf_poisson'" in message(find_model, "pdf_poison")
    assert "pdf_<distribution>_grad, loglik_<distribution>" in message(find_model, "pdf_cauchy")


def test_a_route_is_suggested_or_the_forms_are_listed(server):
    assert "The nearest is '/v1/pdf/gamma'" in server.post("/v1/pfd/gamma").json()["detail"]
    assert "/v1/fit/{subject}" in server.post("/predict").json()["detail"]
    assert "/v2/models/{model}/infer" in server.post("/v2/predict").json()["error"]


def test_an_unknown_argument_hears_of_the_options():
    assert "Did you mean is_log?" in message(probserve.pdf, "poisson", 1, lam=1, log=True)


@pytest.mark.parametrize(
    ("name", "foreign", "hint"),
    [
        ("lognormal", "meanlog", "mu is the mean of ln x"),
        ("lognormal", "scale", "mu is ln(scale)"),
        ("weibull", "c", "shape is the shape"),
        ("beta", "shape1", "alpha is the first shape"),
        ("binomial", "n", "trials is the number of trials"),
        ("binomial", "size", "trials is the number of trials"),
        ("student_t", "loc", "mu is the centre"),
        ("generalized_pareto", "loc", "low is the lower end"),
        ("generalized_extreme_value", "c", "xi is -c: SciPy's sign is the opposite"),
    ],
)
def test_another_librarys_name_for_a_parameter_is_translated(name, foreign, hint):
    for function in (probserve.pdf, probserve.quantile, probserve.fit):
        assert hint in message(function, name, [0.5], **{foreign: 1})


def test_a_regression_translates_the_name_of_trials():
    assert "trials is the number" in message(probserve.glm, "binomial", [3], [[1]], n=5)
