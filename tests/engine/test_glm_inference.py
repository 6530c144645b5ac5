"""A regression's errors, p-values and intervals: against statsmodels, and in simulated nulls."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import probserve
from probserve.estimation import newton
from tests.engine.test_glm import (
    COUNTS,
    GENERALIZED,
    LEVELS,
    NAN,
    SCALES,
    loglik,
    numbers,
    problem,
    scale_of,
    with_intercept,
)

pytestmark = pytest.mark.filterwarnings("ignore:The counts are overdispersed")
LOG = sm.families.links.Log()


def arms(size):
    return with_intercept(np.repeat([0, 1], size))


def interval(result):
    return np.stack([result.means_lower, result.means, result.means_upper], -1)


def test_two_arms_of_three_are_students_t_test():
    first, second = [5.1, 4.4, 5.6], [6.3, 5.5, 6.6]
    got = probserve.glm("normal", first + second, arms(3)).p_values[1]
    assert got == pytest.approx(stats.ttest_ind(first, second).pvalue, rel=1e-10)
    assert round(got, 3) == 0.083


@pytest.mark.parametrize("test", ["wald", "likelihood_ratio"])
@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("normal", lambda rng, shape: rng.normal(5, 2, shape)),
        ("gamma", lambda rng, shape: rng.gamma(2, 3, shape)),
        ("gamma", lambda rng, shape: rng.gamma(20, 3, shape)),
        (GENERALIZED, lambda rng, shape: rng.poisson(rng.gamma(5, 9, shape))),
    ],
)
def test_true_nulls_are_rejected_about_as_often_as_promised(name, draw, test):
    y = draw(np.random.default_rng(0), (8000, 8))
    assert 0.035 < (probserve.glm(name, y, arms(4), test=test).p_values[:, 1] < 0.05).mean() < 0.065


@pytest.mark.parametrize("level", [0.95, 0.5])
@pytest.mark.parametrize(
    "method",
    [{}, {"information": "expected"}, {"cox_reid": True}, {"test": "likelihood_ratio"}],
    ids=str,
)
@pytest.mark.parametrize("is_averaged", [False, True])
def test_normal_is_least_squares(is_averaged, method, level):
    y, design, _ = problem("normal", 9)
    counts, new = np.geomspace(0.5, 300, 9) if is_averaged else None, design[:4] * 2 - 1
    asked = {"new_design": new, "level": level, "include_covariance": True}
    got = probserve.glm("normal", y, design, average_of=counts, **asked, **method)
    want = (sm.WLS(y, design, counts) if is_averaged else sm.OLS(y, design)).fit()
    assert_allclose(numbers(got)[:9], [*want.params, *want.bse, *want.pvalues], 1e-8)
    assert_allclose(got.covariance, want.cov_params(), 1e-9)
    frame = want.get_prediction(new).summary_frame(1 - level)
    assert_allclose(interval(got), frame[["mean_ci_lower", "mean", "mean_ci_upper"]], 1e-9)
    if "cox_reid" not in method:
        assert_allclose(got.loglik, want.llf)


@pytest.mark.parametrize("cox_reid", [False, True])
@pytest.mark.parametrize("is_averaged", [False, True])
def test_the_normal_sandwich_is_hc1(is_averaged, cox_reid):
    y, design, _ = problem("normal", 15)
    counts = np.arange(1.0, 16) if is_averaged else np.ones(15)
    method = {"information": "robust", "cox_reid": cox_reid, "include_covariance": True}
    got = probserve.glm("normal", y, design, average_of=counts, **method, new_design=design)
    want = sm.WLS(y, design, counts).fit(cov_type="HC1", use_t=True)
    assert_allclose(got.covariance, want.cov_params(), 1e-8)
    assert_allclose(got.p_values, want.pvalues, 1e-8)
    assert_allclose(interval(got)[:, ::2], want.get_prediction(design).conf_int(), 1e-8)


@pytest.mark.parametrize("name", ["poisson", "gamma", GENERALIZED])
def test_the_other_sandwiches(name):
    y, design, others = problem("gamma" if name == "poisson" else name, 60)
    exposure = others["exposure"]
    got = probserve.glm(name, y, design, exposure=exposure, information="robust")
    if name == GENERALIZED:  # with alpha among the parameters
        model = sm.NegativeBinomial(y, design, exposure=exposure)
    else:
        family = sm.families.Gamma(LOG) if name == "gamma" else sm.families.Poisson()
        model = sm.GLM(y, design, family, exposure=exposure)
    want = model.fit(method="newton", tol=1e-12, disp=0, cov_type="HC0")
    errors = want.bse[:3] * np.sqrt(60 / 57)
    assert got.status == 0
    assert_allclose(got.coefficients, want.params[:3], 1e-8)
    assert_allclose(got.coefficient_errors, errors, 1e-6)
    assert_allclose(got.p_values, 2 * stats.t.sf(np.abs(want.params[:3]) / errors, 57), 1e-4)
    if name == "poisson":
        assert_allclose(got.loglik, want.llf)


def test_only_a_robust_poisson_takes_fractions(backend):
    y, robust = [0.5, 0, 2.25, 3, 1.5, 7], {"information": "robust"}
    got = probserve.glm("poisson", [y, np.negative(y)], arms(3), **robust)
    assert got.reason.tolist() == [0, 3]
    assert_allclose(np.exp(got.coefficients[0].cumsum()), [2.75 / 3, 11.5 / 3])
    assert probserve.glm("poisson", y, arms(3)).reason == 3
    assert probserve.glm(GENERALIZED, y, arms(3), **robust).reason == 3


@pytest.mark.parametrize(
    "method",
    [{}, {"information": "robust"}, {"test": "likelihood_ratio"}, {"cox_reid": True}],
    ids=str,
)
@pytest.mark.parametrize("name", SCALES)
def test_a_weight_is_a_number_of_repeats(name, method):
    y, design, others = problem(name, 8)
    others |= {} if name in COUNTS else {"average_of": np.arange(1.0, 9)}
    got = probserve.glm(name, y, design, **others, **method, new_design=design)
    rows = np.arange(8).repeat(others.pop("weights").astype(int))
    repeated = {key: each[rows] for key, each in others.items()}
    want = probserve.glm(name, y[rows], design[rows], **repeated, **method, new_design=design)
    assert_allclose(numbers(got), numbers(want), 1e-6)
    assert_allclose(interval(got), interval(want), 1e-6)


def test_gamma_averages_maximise_their_own_likelihood():
    y, design, _ = problem("gamma", 12)
    counts = np.geomspace(0.3, 200, 12)
    got = probserve.glm("gamma", y, design, average_of=counts)

    def loss(point):
        return -loglik("gamma", y, design, point[:3], point[3] * counts)

    point = np.r_[got.coefficients, scale_of(got)]
    errors = np.sqrt(np.diag(np.linalg.inv(sm.tools.numdiff.approx_hess3(point, loss, 1e-5))))
    assert_allclose(sm.tools.numdiff.approx_fprime(point, loss, centered=True), 0, atol=1e-5)
    assert_allclose(got.loglik, -loss(point))
    assert_allclose(got.coefficient_errors, errors[:3] * np.sqrt(12 / 9), 1e-4)
    assert_allclose(got.standard_errors["alpha"], errors[3], 1e-4)
    want = sm.GLM(y, design, sm.families.Gamma(LOG), var_weights=counts).fit(tol=1e-13)
    assert_allclose(got.coefficients, want.params, 1e-5)


def test_intervals_of_gamma_averages_cover_the_truth():
    rng = np.random.default_rng(0)
    counts = rng.integers(50, 200, (1, 12))
    y = rng.gamma(2 * counts, 1.5 / counts, (4000, 12))
    got = probserve.glm("gamma", y, arms(6), average_of=counts, new_design=[[1, 1]])
    assert 0.935 < ((got.means_lower < 3) & (got.means_upper > 3)).mean() < 0.965


@pytest.mark.parametrize(
    ("name", "method", "is_student", "shrinks"),
    [
        ("poisson", {}, False, False),
        ("poisson", {"cox_reid": True}, False, False),
        ("poisson", {"information": "robust"}, True, False),
        ("normal", {"sigma": 2}, False, False),
        ("normal", {"sigma": 2, "information": "robust"}, True, False),
        ("gamma", {"alpha": 2, "cox_reid": True}, False, False),
        ("gamma", {}, True, False),
        ("gamma", {"ridge": 1}, True, False),
        ("gamma", {"cox_reid": True}, True, False),
        (GENERALIZED, {}, True, True),
        (GENERALIZED, {"cox_reid": True}, True, False),
        (GENERALIZED, {"information": "robust"}, True, False),
        (GENERALIZED, {"prior_alpha": 1, "prior_width": 1, "cox_reid": True}, False, False),
    ],
)
def test_which_distribution_tests_and_intervals_use(name, method, is_student, shrinks):
    y, design, _ = problem(name, 10)
    got = probserve.glm(name, y, design, **method, new_design=np.eye(3), level=0.8)
    reference = stats.t(7) if is_student else stats.norm
    errors = got.coefficient_errors * np.sqrt(10 / 7 if shrinks else 1)
    assert_allclose(got.p_values, 2 * reference.sf(np.abs(got.coefficients) / errors), 1e-9)
    ends = got.coefficients[:, None] + errors[:, None] * reference.ppf([0.1, 0.5, 0.9])
    assert_allclose(interval(got), ends if name == "normal" else np.exp(ends), 1e-8)


def test_a_ridge_does_not_hide_each_fits_rank():
    y = np.tile(problem("normal", 9)[0], (2, 1))
    y[1, 6:] = NAN
    got = probserve.glm("normal", y, LEVELS[:, [0, 1, 2, 2]], ridge=1)
    t = np.abs(got.coefficients / got.coefficient_errors)
    assert_allclose(got.p_values, 2 * stats.t.sf(t, [[9 - 3], [6 - 2]]))


@pytest.mark.parametrize("name", SCALES)
def test_with_nothing_to_spare_what_needs_it_is_nan(name):
    y, design, _ = problem(name, 12)
    for information in ("observed", "robust"):
        got = probserve.glm(
            name, y, design, weights=0.25, information=information, new_design=design[:1]
        )
        is_plain = information == "observed"
        assert np.isfinite([*got.coefficients, *got.means]).all()
        assert_array_equal(np.isfinite(got.coefficient_errors), is_plain and name in COUNTS)
        assert_array_equal(
            np.isfinite([*got.p_values, *got.means_lower]), is_plain and name == "poisson"
        )


@pytest.mark.parametrize("ridge", [0, 2])
@pytest.mark.parametrize("name", SCALES)
def test_the_likelihood_ratio_refits_without_each_column(name, ridge):
    y, design, others = problem(name, 10)
    got = probserve.glm(name, y, design, **others, ridge=ridge, test="likelihood_ratio")

    def least_loss(columns):
        def loss(beta):
            return ridge * beta @ beta / 2 - loglik(name, y, columns, beta, scale_of(got), **others)

        return optimize.minimize(loss, np.zeros(columns.shape[1]), jac="3-point", tol=1e-10).fun

    losses = np.array([least_loss(np.delete(design, j, 1)) for j in range(3)]) - least_loss(design)
    size = others["weights"].sum()
    if name == "poisson":
        want = stats.chi2.sf(2 * losses, 1)
    else:
        want = 2 * stats.t.sf(np.sqrt(2 * losses * (size - 3) / size), size - 3)
    assert_allclose(got.p_values, want, 1e-6)


def test_the_likelihood_ratio_tests_an_infinite_coefficient():
    y = np.array([[0, 81, 0, 87, 0, 129, 0, 213], [0] * 8, [NAN] * 8, [4, 6] * 4])
    design = with_intercept(np.arange(8) % 2)
    got = probserve.glm("poisson", y, design, test="likelihood_ratio")
    wanted = stats.chi2.sf([2 * 510 * np.log(2), 0, NAN, 32 * np.log(0.8) + 48 * np.log(1.2)], 1)
    assert_allclose(got.p_values[:, 1], wanted, 1e-6)
    assert probserve.glm(GENERALIZED, y[0], design, test="likelihood_ratio").p_values[1] < 1e-4
    alone = probserve.glm("poisson", [0, 0, 0], np.ones((3, 1)), test="likelihood_ratio")
    assert_allclose(alone.p_values, stats.chi2.sf(6, 1))


def test_predictions_are_for_one_unit_and_no_offset():
    y, design, others = problem("poisson", fits=(2, 3))
    new, offset = np.r_[design[:4], [[1, NAN, 0]]], np.full(y.shape, 0.5)
    got = probserve.glm("poisson", y, design, **others, offset=offset, new_design=new)
    own = {"exposure": others["exposure"][1, 2], "freq_weights": others["weights"][1, 2]}
    fit = sm.GLM(y[1, 2], design, sm.families.Poisson(), offset=offset[1, 2], **own).fit(tol=1e-13)
    want = fit.get_prediction(new, exposure=np.ones(5), offset=np.zeros(5)).summary_frame()
    assert got.means.shape == (2, 3, 5)
    assert_allclose(interval(got)[1, 2], want[["mean_ci_lower", "mean", "mean_ci_upper"]], 1e-6)
    assert probserve.glm("poisson", y, design, new_design=new[:0]).means.shape == (2, 3, 0)
    assert probserve.glm("poisson", y, design).means is None


@pytest.mark.parametrize("name", SCALES)
def test_intervals_keep_their_digits_on_powers_of_a_year(name):
    y, _, others = problem(name)
    years, new = np.arange(1980.0, 2020), np.array([1990, 2025.0])
    got, want = (
        probserve.glm(
            name, y, np.vander(years - at, 4), **others, new_design=np.vander(new - at, 4)
        )
        for at in (0, 2000)
    )
    assert_allclose(interval(got), interval(want), 1e-6)


@pytest.mark.parametrize("level", range(3))
def test_a_level_of_zeros_predicts_zero_and_spares_the_others(level):
    y = np.array([3.0, 4, 5, 1, 2, 3, 6, 8, 10])
    y[3 * level : 3 * level + 3] = 0
    beyond = 2 * LEVELS[3 * level - 3] - LEVELS[3 * level]  # whose mean would be infinite
    got = probserve.glm("poisson", y, LEVELS, new_design=[*LEVELS[::3], beyond])
    totals = y.reshape(3, 3).sum(1)
    assert_allclose(got.means, [*totals / 3, NAN], atol=1e-13)
    reach = stats.norm.isf(0.025) / np.sqrt(np.where(totals, totals, NAN))
    assert_allclose(got.means_upper, [*totals / 3 * np.exp(reach), NAN], 1e-7)


def test_a_level_of_zeros_predicts_zero_far_from_the_data_too():
    design = with_intercept([0, 1, 2, 3, 0, 1], [0, 0, 0, 0, 1, 1])
    got = probserve.glm("poisson", [1, 8, 50, 400, 0, 0], design, new_design=[[1, 30, 1]])
    assert got.means < 1e-13


def test_a_fit_that_did_not_converge_has_no_likelihood_ratio(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_EVALUATIONS", 1)
    y, design = [900, 0, 1, 0, 50, 7], with_intercept(range(6), [0, 1, 0, 1, 1, 0])
    got = probserve.glm(GENERALIZED, y, design, test="likelihood_ratio")
    assert (got.status, np.isnan(got.p_values).all()) == (3, True)


@pytest.mark.parametrize("unit", [1, 1e-7, 3e5])
def test_a_sandwich_of_no_residuals_is_no_certainty(unit):
    design, robust = np.c_[[1, 1, 1, 1, 0], np.full(5, unit)], {"information": "robust"}
    got = probserve.glm("normal", [1, 2, 3, 4, 2.6], design, **robust, new_design=design[3:])
    assert (
        np.isnan([got.coefficient_errors, got.p_values, got.means_lower]).tolist() == [[0, 1]] * 3
    )


def test_levels_of_very_different_sizes_predict_rightly():
    y = np.array([1, 2, 3, 2e15 - 1e7, 2e15, 2e15 + 1e7, 10, 20, 30])
    got, totals = (
        probserve.glm("poisson", y, LEVELS, new_design=LEVELS[::3]),
        y.reshape(3, 3).sum(1),
    )
    assert_allclose(got.means_upper, totals / 3 * np.exp(stats.norm.isf(0.025) / totals**0.5), 1e-6)


def warnings_of(*arguments, **others):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        probserve.glm(*arguments, **others)
    assert all(each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


def test_overdispersed_poisson_counts_warn():
    y, design, _ = problem(GENERALIZED)
    pearson = sm.GLM(y, design, sm.families.Poisson()).fit().pearson_chi2
    [message] = warnings_of("poisson", y, design)
    for words in (f"{pearson / 37:.3g} times", "too small", GENERALIZED, "robust"):
        assert words in message
    assert "in 1 of 3 fits" in warnings_of("poisson", [y, 0 * y + 3, y * NAN], design)[0]
    assert not warnings_of("poisson", y, design, information="robust")
    assert not warnings_of(GENERALIZED, y, design, alpha=0)


@pytest.mark.parametrize(
    ("spread", "repeats", "warns"),
    [(20, 2, False), (21, 2, True), (12, 500, False), (13, 500, True)],
)
def test_overdispersion_must_be_both_large_and_significant(spread, repeats, warns):
    y = [100 - spread, 100 + spread]
    assert bool(warnings_of("poisson", y, [[1], [1]], weights=repeats)) == warns


@pytest.mark.parametrize(("information", "unit"), [("observed", 1e9), ("robust", 1e6)])
def test_a_ridge_that_outweighs_the_data_leaves_its_error(information, unit):
    y, design, _ = problem("normal", columns=2)
    method = {"sigma": unit, "ridge": [0, 1], "information": information}
    got = probserve.glm("normal", y * unit, design, **method)
    inverse = np.linalg.inv(design.T @ design / unit**2 + np.diag([0, 1]))
    scores = design * (y * unit - design @ got.coefficients)[:, None] / unit**2
    want = inverse @ scores.T @ scores @ inverse * 40 / 38 if information == "robust" else inverse
    assert_allclose(got.coefficient_errors, np.sqrt(want.diagonal()), 1e-5)
