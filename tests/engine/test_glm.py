"""Regressions against statsmodels and a plain maximiser, and every way that one can end."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import probserve
from probserve.backends.protocol import Cancellation
from probserve.engine.arguments import read_arguments
from probserve.engine.planning import evaluations, working_bytes
from probserve.errors import TooSlow
from probserve.estimation import newton
from probserve.families import find_operation
from probserve.families.batched import batches
from probserve.families.glm import estimates
from probserve.library import default_engine
from tests.support.memory import peak_of

pytestmark = pytest.mark.filterwarnings("ignore:The counts are overdispersed")
NAN = np.nan
GENERALIZED = "generalized_negative_binomial"
SCALES = {"normal": "sigma", "gamma": "alpha", "poisson": None, GENERALIZED: "alpha"}
COUNTS = ["poisson", GENERALIZED]
SCALED = [name for name, scale in SCALES.items() if scale]
LEVELS = np.column_stack([np.ones(9), *np.repeat(np.eye(3), 3, axis=1)[1:]])


def problem(name, rows=40, columns=3, seed=0, fits=()):
    """The sample, the design and the other inputs."""
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    predictor = 1.5 + rng.normal(0, 0.4, (*fits, columns)) @ design.T
    others = {"weights": rng.integers(1, 4, predictor.shape).astype(float)}
    if name == "normal":
        return rng.normal(predictor), design, others
    others["exposure"] = rng.uniform(0.5, 2, predictor.shape)
    means = np.exp(predictor) * others["exposure"]
    spread = means if name == "poisson" else rng.gamma(2, means / 2)
    return spread if name == "gamma" else rng.poisson(spread).astype(float), design, others


def scale_of(result):
    return next(iter(result.parameters.values()), None)


def numbers(result):
    named = [*result.parameters.values(), *result.standard_errors.values(), result.loglik]
    return np.concatenate(
        [result.coefficients, result.coefficient_errors, result.p_values, np.stack(named, -1)], -1
    )


def loglik(name, y, design, beta, scale, weights=1, exposure=1):
    mean = design @ beta if name == "normal" else exposure * np.exp(design @ beta)
    densities = {
        "normal": lambda: stats.norm.logpdf(y, mean, scale),
        "gamma": lambda: stats.gamma.logpdf(y, scale, scale=mean / scale),
        "poisson": lambda: stats.poisson.logpmf(y, mean),
        GENERALIZED: lambda: stats.nbinom.logpmf(y, 1 / scale, 1 / (1 + scale * mean)),
    }
    return np.sum(weights * densities[name]())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", SCALES)
def test_against_statsmodels(name, seed):
    y, design, others = problem(name, 30 + 40 * seed, 2 + 2 * seed, seed)
    got = probserve.glm(name, y, design, **others, information="expected", include_covariance=True)
    scale = scale_of(got)
    family, dispersion = {
        "normal": lambda: (sm.families.Gaussian(), scale**2),
        "gamma": lambda: (sm.families.Gamma(sm.families.links.Log()), 1 / scale),
        "poisson": lambda: (sm.families.Poisson(), 1.0),
        GENERALIZED: lambda: (sm.families.NegativeBinomial(alpha=scale), 1.0),
    }[name]()
    model = sm.GLM(
        y, design, family, exposure=others.get("exposure"), freq_weights=others["weights"]
    )
    size = others["weights"].sum()
    spare = size - design.shape[1]
    factor = 1 if name in COUNTS else size / spare
    want = model.fit(scale=float(dispersion * factor), tol=1e-13, tol_criterion="params")
    t = np.abs(want.tvalues) * np.sqrt(factor * spare / size)
    assert (got.status, got.reason) == (0, 0)
    assert_allclose(got.coefficients, want.params, 1e-9)
    assert_allclose(got.coefficient_errors, want.bse, 1e-7)
    assert_allclose(got.covariance, want.cov_params(), 1e-6)
    assert_allclose(got.p_values, want.pvalues if scale is None else 2 * stats.t.sf(t, spare), 1e-4)
    assert_allclose(got.loglik, loglik(name, y, design, want.params, scale, **others), 1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_the_joint_errors_against_statsmodels(seed):
    y, design, others = problem(GENERALIZED, 200, 4, seed)
    got = probserve.glm(GENERALIZED, y, design, exposure=others["exposure"])
    model = sm.NegativeBinomial(y, design, exposure=others["exposure"])
    want = model.fit(method="newton", tol=1e-12, disp=0)
    assert_allclose([*got.coefficients, scale_of(got)], want.params, 1e-9)
    assert_allclose([*got.coefficient_errors, got.standard_errors["alpha"]], want.bse, 1e-7)


def objective(name, y, design, others, scale, ridge=0, cox_reid=False, **prior):
    """What is maximised, from its definition and a fit that holds the scale fixed."""
    given = {SCALES[name]: scale, "ridge": ridge, "information": "expected"}
    held = probserve.glm(name, y, design, **others, **given, include_covariance=True)
    value = held.loglik - np.sum(ridge * held.coefficients**2, -1) / 2
    if cox_reid:
        finite = ~np.isnan(held.coefficient_errors.reshape(-1, design.shape[1])[0])
        value += np.linalg.slogdet(held.covariance[..., finite, :][..., finite])[1] / 2
    if prior:
        value += stats.norm.logpdf(np.log(scale / prior["prior_alpha"]), 0, prior["prior_width"])
    return value


def assert_is_the_peak(name, y, design, others, **method):
    got = probserve.glm(name, y, design, **others, **method)
    scale = scale_of(got)
    lower, low, top, high, higher = (
        objective(name, y, design, others, scale * (1 + step * 2e-3), **method)
        for step in range(-2, 3)
    )
    first = (8 * (high - low) - (higher - lower)) / 24e-3
    second = (16 * (high + low) - (higher + lower) - 30 * top) / 48e-6
    assert abs(first / second) < 1e-8
    assert_allclose(got.standard_errors[SCALES[name]], scale / np.sqrt(-second), 1e-5)
    return got


@pytest.mark.parametrize("cox_reid", [False, True])
@pytest.mark.parametrize("ridge", [0, np.array([0, 3, 40])], ids=str)
@pytest.mark.parametrize("name", SCALED)
def test_the_scale_is_at_the_peak_of_its_profile(name, ridge, cox_reid):
    assert_is_the_peak(name, *problem(name, 9), ridge=ridge, cox_reid=cox_reid)


@pytest.mark.parametrize("cox_reid", [False, True])
@pytest.mark.parametrize(("median", "width"), [(0.05, 0.5), (30, 0.1), (1e-9, 3), (0.2, 1e-2)])
@pytest.mark.parametrize("is_overdispersed", [False, True])
def test_a_prior(is_overdispersed, median, width, cox_reid):
    y, design, others = problem(GENERALIZED, 9) if is_overdispersed else (np.full(9, 7), LEVELS, {})
    prior = {"prior_alpha": median, "prior_width": width}
    got = assert_is_the_peak(GENERALIZED, y, design, others, **prior, cox_reid=cox_reid)
    known = probserve.glm(GENERALIZED, y, design, **others, alpha=scale_of(got))
    assert got.status == 0
    assert_allclose(got.coefficient_errors, known.coefficient_errors, 1e-7)


def test_cox_reid_gives_the_unbiased_variance():
    y, design, _ = problem("normal")
    got, want = probserve.glm("normal", y, design, cox_reid=True), sm.OLS(y, design).fit()
    assert_allclose([scale_of(got) ** 2, *got.coefficient_errors], [want.scale, *want.bse], 1e-12)


@pytest.mark.parametrize("columns", [3, 12])
@pytest.mark.parametrize("name", SCALES)
def test_a_ridge_even_with_more_columns_than_rows(name, columns):
    y, design, others = problem(name, 8, columns)
    ridge, fixed = np.linspace(0, 5, columns), dict.fromkeys(filter(None, [SCALES[name]]), 0.7)
    got = probserve.glm(name, y, design, **others, **fixed, ridge=ridge)

    def loss(beta):
        return ridge @ beta**2 / 2 - loglik(name, y, design, beta, 0.7, **others)

    want = optimize.minimize(loss, np.zeros(columns), jac="3-point", tol=1e-9).x
    hessian = sm.tools.numdiff.approx_hess3(got.coefficients, loss)
    assert got.status == 0
    assert_allclose(got.coefficients, want, atol=1e-6)
    assert_allclose(got.coefficient_errors, np.sqrt(np.diag(np.linalg.inv(hessian))), 1e-4)
    assert_allclose(got.loglik, loglik(name, y, design, got.coefficients, 0.7, **others))


@pytest.mark.parametrize("name", ["normal", "gamma"])
def test_enough_columns_to_fit_exactly_leave_at_most_a_local_peak(name):
    y, design, _ = problem(name, 10, 11, seed=1)
    got = probserve.glm(name, y, design, ridge=1e-3)
    assert (got.status, got.reason) == (2, 2)
    for cox_reid in (False, True):
        assert assert_is_the_peak(name, y, design, {}, ridge=30, cox_reid=cox_reid).status == 0


def test_a_ridge_can_make_a_second_and_higher_peak():
    y, design, _ = problem("normal", 30, 2)
    y = y + 1000 * design[:, 1]
    got = probserve.glm("normal", y, design, ridge=1)
    values = objective("normal", y, design, {}, np.geomspace(0.1, 1e4, 200), ridge=1)
    assert scale_of(got) > 100
    assert objective("normal", y, design, {}, scale_of(got), ridge=1) >= values.max()


@pytest.mark.parametrize("cox_reid", [False, True])
def test_small_regressions_find_their_highest_peak(cox_reid):
    rng = np.random.default_rng(0)
    exposure = 10 ** rng.uniform(-2, 2, (300, 6))
    y = 1 + rng.poisson(exposure * rng.gamma(0.5, 20, (300, 6))).astype(float)
    design, others = LEVELS[:6, :2], {"exposure": exposure}
    scale = scale_of(probserve.glm(GENERALIZED, y, design, **others, cox_reid=cox_reid))
    top = objective(GENERALIZED, y, design, others, scale, cox_reid=cox_reid)
    for alpha in (0, *np.geomspace(1e-5, 1e3, 50)):
        assert (
            objective(GENERALIZED, y, design, others, alpha, cox_reid=cox_reid) < top + 1e-9
        ).all()


@pytest.mark.parametrize(
    ("name", "y", "exposure"),
    [(name, *problem(name)[::2]) for name in COUNTS]
    + [(GENERALIZED, [10_000, 0, 30], {"exposure": [1000, 1, 1]})],
)
def test_an_intercept_alone_is_fit(name, y, exposure):
    got, want = (
        probserve.glm(name, y, np.ones((len(y), 1)), **exposure),
        probserve.fit(name, y, **exposure),
    )
    mean, *scale = want.parameters.values()
    mean_error, *scale_error = want.standard_errors.values()
    wanted = [np.log(mean), mean_error / mean, *scale, *scale_error, want.loglik]
    assert_allclose(np.delete(numbers(got), 2), wanted, 1e-7)


@pytest.mark.parametrize("units", [(1e-6, 1, 1e6), (1e-200, 1e200, 1), (3e-300, 1, 1e300)], ids=str)
@pytest.mark.parametrize("name", SCALES)
def test_the_columns_scales_do_not_matter(name, units):
    y, design, others = problem(name)
    got, want = (probserve.glm(name, y, design * each, **others) for each in (units, 1))
    assert_allclose(got.coefficients * units, want.coefficients, 1e-10)
    assert_allclose(got.coefficient_errors * units, want.coefficient_errors, 1e-10)


@pytest.mark.parametrize("name", SCALES)
def test_powers_of_a_year_are_as_good_as_centred_ones(name):
    y, _, others = problem(name)
    year = np.arange(1980.0, 2020)
    got, want = (
        probserve.glm(name, y, np.vander(each, 4), **others) for each in (year, year - 2000)
    )
    assert got.status == 0
    assert_allclose(numbers(got)[[0, 4, 8, -1]], numbers(want)[[0, 4, 8, -1]], 1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("name", ["normal", "gamma"])
def test_the_samples_unit_does_not_matter(name, unit):
    y, design, _ = problem(name)
    got, want = (probserve.glm(name, y * each, design) for each in (unit, 1))
    assert_allclose(got.p_values[1:], want.p_values[1:], 1e-9)
    assert_allclose(got.loglik, want.loglik - len(y) * np.log(unit))


@pytest.mark.parametrize("size", [1e6, 1e12, 1e17])
@pytest.mark.parametrize("name", COUNTS)
def test_huge_counts(name, size):
    y = np.round(size * np.array([1, 1.5, 0.5, 2, 2, 5, 0.01, 0.03, 0.02]))
    got = probserve.glm(name, y, LEVELS)
    assert got.status == 0
    assert_allclose(got.coefficients, np.log([size, 3, 0.02]), 1e-10)
    if name == GENERALIZED:  # which is then a gamma distribution
        assert_allclose(1 / scale_of(got), scale_of(probserve.glm("gamma", y, LEVELS)), 1e-4)


@pytest.mark.parametrize("name", [*COUNTS, "gamma"])
def test_levels_of_very_different_sizes(name):
    y = np.array([1, 2, 3, 2e15 - 1e7, 2e15, 2e15 + 1e7, 10, 20, 30])
    got = probserve.glm(name, y, LEVELS)
    assert got.status == (name == GENERALIZED)  # for they are not overdispersed
    assert_allclose(got.coefficients, np.log([2, 1e15, 10]), 1e-7)
    if name == "poisson":
        assert_allclose(got.coefficient_errors**-2, [6, 6, 60 / 11], 1e-7)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", [*COUNTS, "gamma"])
def test_a_bad_start_ends_where_the_gradient_is_zero(name, seed):
    """Exposures that the data do not follow, and a covariate with far outliers."""
    rng = np.random.default_rng(seed)
    y, design, _ = problem(name, 25, seed=seed)
    design[:, 1], exposure = rng.standard_cauchy(25) ** 2, 10 ** rng.uniform(-8, 8, 25)
    got = probserve.glm(name, y, design, exposure=exposure)
    means, alpha = exposure * np.exp(design @ got.coefficients), scale_of(got) or 0
    score = y / means - 1 if name == "gamma" else (y - means) / (1 + alpha * means)
    assert got.status == 0
    assert (np.abs(score @ design) < 1e-9 * (np.abs(score) @ np.abs(design))).all()


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9])
def test_a_zero_at_a_far_covariate_is_no_separation(far):
    design = np.column_stack([np.ones(5), [0, 1, 2, 3, far]])
    got, want = (probserve.glm("poisson", [9, 5, 4, 1, 0][:n], design[:n]) for n in (5, 4))
    assert got.status == 0
    assert_allclose(numbers(got), numbers(want), 1e-5)


def with_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


@pytest.mark.parametrize("cox_reid", [False, True])
@pytest.mark.parametrize(
    ("y", "columns"),
    [
        ([0, 1, 0, 0, 0, 0, 1, 4153], [[1.77, .09, 2.4, 3.42, 12.01, 50.94, 3.76, .08]]),
        (
            [3, 1, 14, 0, 0, 5, 0, 0, 1821, 0, 0],
            [[.05, 4.73, .04, .28, 96.39, .05, .22, 7.29, .03, 2.1, .05]],
        ),
        (
            [708, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0],
            [[.1, .6, 1.3, 1.5, .1, 0, .4, 15.9, .8, 2, 10.8, .1],
             [4.7, 7.4, .4, 7.1, .8, .4, .1, 12.2, .8, .1, .2, 1.2]],
        ),
    ],
)  # fmt: skip
def test_a_poisson_fit_that_all_but_rules_out_a_count_does_not_mislead(y, columns, cox_reid):
    design = with_intercept(*columns)
    alone = assert_is_the_peak(GENERALIZED, y, design, {}, cox_reid=cox_reid)
    twice = probserve.glm(GENERALIZED, [y, y], design, cox_reid=cox_reid)
    assert (alone.status, *twice.status) == (0, 0, 0)
    assert_allclose(numbers(twice)[1], numbers(alone), 1e-6)


def test_the_higher_peak_is_refitted_from_its_own_coefficients():
    y = [1080, 0, 0, 113772, 0, 1259930424216479]
    design = with_intercept([0.384, -0.457, 0.462, -0.425, 0.979, 1.502])
    assert assert_is_the_peak(GENERALIZED, y, design, {}).status == 0


def test_a_step_that_the_penalty_favours_does_not_run_off():
    y, design = [6.05e-8, 2.66e-7, 4.09e-27, 0.00128], with_intercept([1.6, 0, 1.5, -1])
    got = probserve.glm("gamma", y, design, ridge=[0, 0.1], alpha=1e-4)
    score = 1e-4 * (y / np.exp(design @ got.coefficients) - 1)
    assert_allclose(score @ design, [0, 0.1] * got.coefficients, atol=1e-15)


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize(
    ("y", "columns"),
    [
        ([0, 339, 0, 4], [[2, 0.1, 8, 0.3], [205.1, 0, 7, 0.8]]),
        ([5, 0, 0, 0], [[0, 1e-8, 1, 2]]),  # from 0, or two coefficients of 4.5e9 must cancel
    ],
)
def test_what_only_negligible_means_determine_counts_as_infinite(name, y, columns):
    got = probserve.glm(name, y, with_intercept(*columns), cox_reid=True)
    assert (got.status, got.reason) == (1, 9)
    assert_allclose(got.loglik, stats.poisson.logpmf(y, y).sum(), atol=1e-6)
    assert_allclose(np.exp(with_intercept(*columns) @ got.coefficients), y, atol=1e-6)


@pytest.mark.parametrize("name", COUNTS)
def test_vast_coefficients_that_cancel_still_reach_the_highest_likelihood(name):
    y = [5, 0, 0, 0]
    got = probserve.glm(name, y, with_intercept([1, 1 + 1e-8, 2, 3]), cox_reid=True)
    assert (got.status, got.reason) == (1, 9)
    assert_allclose(got.loglik, stats.poisson.logpmf(y, y).sum(), atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_ill_conditioned_columns_stay_finite_beside_an_infinite_one(seed):
    rng = np.random.default_rng(seed)
    year, y = 2010 + rng.permutation(16) % 11.0, np.r_[np.zeros(8), 1 + rng.poisson(5, 8)]
    design = with_intercept(year, year**2, year**3, np.repeat([0, 1], 8))
    got, want = probserve.glm("poisson", y, design), probserve.glm("poisson", y[8:], design[8:, :4])
    assert_allclose(got.coefficient_errors, [NAN, *want.coefficient_errors[1:], NAN], 1e-4)
    assert_allclose(got.coefficients[1:4], want.coefficients[1:], 1e-3)


def test_underdispersed_counts_are_poisson():
    y = [5, 5, 6, 9, 10, 10, 2, 2, 3]
    got, want = probserve.glm(GENERALIZED, y, LEVELS), probserve.glm("poisson", y, LEVELS)
    assert (got.status, got.reason, scale_of(got)) == (1, 5, 0)
    wanted = np.insert(numbers(want), -1, [0, NAN])
    wanted[6:9] = 2 * stats.t.sf(np.abs(wanted[:3] / wanted[3:6]) * np.sqrt(6 / 9), 6)
    assert_allclose(numbers(got), wanted, 1e-7)


@pytest.mark.parametrize("units", [1, (1e-9, 1e12, 1)], ids=str)
@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize(("level", "signs"), [(0, [-1, 1, 1]), (1, [0, -1, 0])])
def test_a_level_of_zeros(name, level, signs, units):
    y, is_kept = np.array([3.0, 9, 20, 1, 7, 30, 0, 2, 11]), np.arange(9) // 3 != level
    y[~is_kept] = 0
    got = probserve.glm(name, y, LEVELS * units, cox_reid=True, include_covariance=True)
    want = probserve.glm(name, y[is_kept], LEVELS[is_kept][:, ::2], cox_reid=True)
    assert (got.status, got.reason) == (1, 9)
    is_infinite, beta = np.array(signs, bool), got.coefficients * units
    assert (np.multiply(beta, signs)[is_infinite] > 20).all()
    assert_array_equal(np.isnan([got.coefficient_errors, got.p_values]), [is_infinite] * 2)
    assert_array_equal(np.isnan(got.covariance), is_infinite | is_infinite[:, None])
    assert_allclose(numbers(got)[9:], numbers(want)[6:], 1e-7)
    assert_allclose(loglik(name, y, LEVELS, beta, scale_of(got)), want.loglik, atol=1e-9)
    if level:
        assert_allclose((got.coefficient_errors * units)[::2], want.coefficient_errors, 1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_separation_is_found_where_a_linear_program_finds_it(seed):
    rng = np.random.default_rng(seed)
    columns = rng.integers(0, 3, (12, 4)) if seed % 2 else rng.normal(size=(12, 4)) ** 3
    design = np.column_stack([np.ones(12), columns])
    y = rng.poisson(rng.uniform(0.05, 0.6, (40, 1)), (40, 12))
    got = probserve.glm("poisson", y, design)
    for row, beta, status, value in zip(y, got.coefficients, got.status, got.loglik, strict=True):
        zeros, count = design[row == 0], (row == 0).sum()
        most = optimize.linprog(
            np.r_[np.zeros(5), -np.ones(count)],
            *(np.c_[zeros, np.eye(count)], np.zeros(count)),
            *(np.c_[design[row > 0], np.zeros((12 - count, count))], np.zeros(12 - count)),
            bounds=[(None, None)] * 5 + [(0, 1)] * count,
        )
        assert status == (most.fun < -0.5)
        assert_allclose(loglik("poisson", row, design, beta, None), value, atol=1e-7)
        assert_allclose((row - np.exp(design @ beta)) @ design, 0, atol=1e-6)


def test_a_ridge_keeps_its_coefficient_finite():
    y = [3, 9, 20, 0, 0, 0, 0, 0, 0]
    assert probserve.glm("poisson", y, LEVELS, ridge=1e-3).status == 0
    got = probserve.glm("poisson", y, LEVELS, ridge=[0, 1, 0])
    assert (got.reason, np.isnan(got.p_values).tolist()) == (9, [False, False, True])


@pytest.mark.parametrize(
    ("name", "others", "scale"),
    [
        ("poisson", {}, None),
        (GENERALIZED, {"cox_reid": True}, 0),
        (GENERALIZED, {"ridge": 1e-9}, 0),
        (GENERALIZED, {"alpha": 2}, 2),
        (GENERALIZED, {"prior_alpha": 3, "prior_width": 1}, 3),
    ],
)
def test_all_zero_counts(name, others, scale):
    got = probserve.glm(name, np.zeros(9), LEVELS, **others)
    assert (got.status, got.reason, scale_of(got)) == (1, 6, pytest.approx(scale))
    assert abs(got.loglik) < 1e-6
    assert got.coefficients[0] < -10


@pytest.mark.parametrize(
    ("name", "others", "wanted"),
    [("poisson", {}, np.log(7)), ("gamma", {"alpha": 2}, np.log(7)), ("normal", {"sigma": 1}, 7)],
)
def test_a_single_row(name, others, wanted):
    got = probserve.glm(name, [7], [[2]], **others)
    assert (got.status, got.coefficients) == (0, pytest.approx([wanted / 2]))


RISING = np.column_stack([np.ones(4), np.arange(4)])
COLLINEAR = np.column_stack([RISING, RISING @ [0.1, 1 / 3]])


@pytest.mark.parametrize(
    ("name", "y", "design", "others", "reason"),
    [
        ("poisson", [], np.ones((0, 2)), {}, 1),
        ("normal", [NAN] * 4, RISING, {}, 1),
        ("normal", [1, 2, 4, 4], RISING * NAN, {}, 1),
        ("poisson", [1, 2, 4, 4], RISING, {"weights": 0}, 1),
        ("poisson", [1, 2, 4, 4], RISING, {"weights": NAN}, 1),
        ("poisson", [1, 2, 4, 4], RISING, {"ridge": [1, NAN]}, 1),
        (GENERALIZED, [1, 2, 4, 4], RISING, {"alpha": NAN}, 1),
        (GENERALIZED, [1, 2, 4, 4], RISING, {"prior_alpha": NAN, "prior_width": 1}, 1),
        ("normal", [7], [[1]], {}, 2),
        *[(name, [1, 2], RISING[:2], {"ridge": 1}, 2) for name in ("normal", "gamma")],
        *[
            (name, [1, 2, 9, 4], RISING, {"weights": w, "cox_reid": True}, 7)
            for name, w in (("normal", 0.25), ("normal", 0.5), ("gamma", 0.2))
        ],
        ("normal", [0, 0, 0, 0], RISING, {}, 2),
        ("normal", 1e9 + np.array([0.1, 0.4, 0.7, 1]), RISING, {"cox_reid": True}, 2),
        ("gamma", [1, 1, 1, 1], RISING, {}, 2),
        ("gamma", [3, 6, 12, 24], RISING, {}, 2),
        ("normal", [1, np.inf, 4, 4], RISING, {}, 3),
        ("gamma", [1, -2, 4, 4], RISING, {}, 3),
        ("poisson", [1, 2.5, 4, 4], RISING, {}, 3),
        (GENERALIZED, [1, 2, 4, 4], RISING, {"exposure": [1, 0, 1, 1]}, 3),
        ("gamma", [1, 0, 4, 4], RISING, {}, 4),
        ("gamma", [1, 0, 4, 4], RISING, {"alpha": 1}, 4),
        ("normal", [1, 2, 4, 4], RISING, {"sigma": 1e170}, 7),
        ("normal", [0, 1e300, 0, 0], RISING, {"sigma": 1}, 7),
        (
            GENERALIZED,
            [0, 0, 5, 0, 0],
            np.c_[np.ones(5), [-1, 1, 0, 0, 0], [0, 0, 0, -1, 1]],
            {"cox_reid": True},
            7,
        ),
        ("normal", [1, 2, 9], np.arange(12).reshape(3, 4) ** 3, {}, 2),
    ],
)
def test_no_estimate(name, y, design, others, reason):
    new = np.ones((1, np.shape(design)[1]))
    got = probserve.glm(name, y, design, **others, include_covariance=True, new_design=new)
    assert (got.status, got.reason) == (2, reason)
    assert np.isnan([*numbers(got), *got.covariance.ravel(), *got.means, *got.means_upper]).all()


@pytest.mark.parametrize("method", [{}, {"cox_reid": True}, {"test": "likelihood_ratio"}], ids=str)
@pytest.mark.parametrize("units", [1, (1e-9, 1, 1e12, 1e-200, 1, 1)], ids=str)
@pytest.mark.parametrize("name", SCALES)
def test_dependent_columns_leave_the_rest_right(name, units, method):
    y, design, others = problem(name, columns=4)

    def widened(rows):
        return np.c_[rows, rows[:, 2] / 3 - rows[:, 3], np.zeros(len(rows))] * units

    new = np.r_[widened(design[:3] + 1), np.eye(6)[[4, 5]] * units]
    got = probserve.glm(name, y, widened(design), **others, **method, new_design=new)
    want = probserve.glm(name, y, design, **others, **method, new_design=design[:3] + 1)
    assert (got.status, got.reason) == (1, 8)
    for field in ("coefficients", "coefficient_errors", "p_values"):
        found = getattr(got, field) * (1 if field == "p_values" else np.array(units))
        assert_allclose(found, [*getattr(want, field)[:2], *[NAN] * 4], 1e-7)
    for field in ("means", "means_lower", "means_upper"):
        assert_allclose(getattr(got, field), [*getattr(want, field), NAN, NAN], 1e-7)
    assert_allclose(numbers(got)[18:], numbers(want)[12:], 1e-7)


@pytest.mark.parametrize(
    ("name", "y", "design", "others", "coefficients"),
    [
        ("poisson", [0, 0, 0, 0], COLLINEAR, {}, [NAN] * 3),
        ("poisson", [1, 2, 9, 4], RISING * [1, 0], {"ridge": [1e-30, 0]}, [np.log(4), NAN]),
        ("poisson", [1, 2, 9, 4], RISING * 0, {}, [NAN] * 2),
        ("poisson", [7], [[1, 2]], {}, [NAN] * 2),
        ("gamma", [1, 2, 9, 4, 5, 6, NAN, NAN, NAN], LEVELS, {}, np.log([4, 5 / 4, NAN])),
    ],
)
def test_what_the_data_do_not_determine_is_nan(name, y, design, others, coefficients):
    got = probserve.glm(name, y, design, **others, include_covariance=True)
    assert (got.status, got.reason, np.isfinite(got.loglik)) == (1, 8, True)
    assert_allclose(got.coefficients, coefficients)
    assert_array_equal(np.isnan(got.covariance.diagonal()), np.isnan(coefficients))


@pytest.mark.parametrize("epoch", [0, 1.7e9, 1.7e11])
def test_a_short_duration_depends_on_its_start_and_end(epoch):
    start, lasts = epoch + np.array([0, 0.864, 2, 3.5, 5, 9]) * 1e5, np.array([3, 1, 4, 1, 5, 9])
    design, y = with_intercept(start, start + lasts, lasts), [6.1, 2.2, 7.9, 1.8, 10.3, 17.9]
    got = probserve.glm("normal", y, design, new_design=[design[0], design[0] * [1, 1, 1, 10]])
    want = probserve.glm("normal", y, design[:, [0, 1, 3]], new_design=design[:1, [0, 1, 3]])
    assert_allclose(got.coefficients, [want.coefficients[0], NAN, NAN, NAN], 1e-6)
    assert_allclose(got.means, [*want.means, NAN], 1e-6)


@pytest.mark.parametrize("noise", [1e-15, 1e-13, 1e-12, 3e-12])
@pytest.mark.parametrize("rows", [8, 5000])
def test_a_column_that_is_a_rounded_copy_spares_the_others(rows, noise):
    y, design, _ = problem("normal", rows)
    copy = design[:, 2] / 3 * (1 + noise * np.random.default_rng(1).normal(size=rows))
    got = probserve.glm("normal", y, np.c_[design, copy])
    want = probserve.glm("normal", y, design).coefficients
    assert_allclose(got.coefficients, [*want[:2], NAN, NAN], 1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_dependent_columns_beside_infinite_ones(seed):
    rng = np.random.default_rng(seed)
    design = with_intercept(*rng.integers(0, 3, (4, 12)))
    y = rng.poisson(rng.uniform(0.05, 0.6, (40, 1)), (40, 12))
    wide = np.c_[design, design[:, 3] + design[:, 4] / 7, design[:, 4]]
    got, want = (probserve.glm("poisson", y, each, new_design=each) for each in (wide, design))
    assert (want.reason == 9).any()
    assert_allclose(got.loglik, want.loglik, atol=1e-9)
    assert_allclose(got.means, want.means, 1e-6, 1e-12, equal_nan=False)
    assert_allclose(got.coefficient_errors[:, :3], want.coefficient_errors[:, :3], 1e-6)


@pytest.mark.parametrize("name", SCALES)
def test_a_nan_in_any_input_of_an_observation_drops_it(name):
    y, design, others = problem(name)
    others |= {"offset": design[:, 1] / 9} | ({} if name in COUNTS else {"average_of": y * 0 + 3})
    count = len(others)
    want = probserve.glm(
        name, y[count:], design[count:], **{n: a[count:] for n, a in others.items()}
    )
    for row, each in enumerate(others.values()):
        each[row] = NAN
    got = probserve.glm(name, y, design, **others)
    assert (got.status, got.missing) == (0, count)
    assert_allclose(numbers(got), numbers(want), 1e-7)


@pytest.mark.parametrize("name", SCALES)
def test_collinear_columns_share_their_effect_under_a_ridge(name):
    y, design, others = problem(name)
    got = probserve.glm(name, y, design[:, [0, 1, 2, 2]], **others, ridge=[0, 0, 2e-6, 2e-6])
    want = probserve.glm(name, y, design, **others, ridge=[0, 0, 1e-6])
    assert_allclose(got.coefficients, want.coefficients[[0, 1, 2, 2]] / [1, 1, 2, 2], 1e-6)


@pytest.mark.parametrize("name", SCALES)
def test_nans_and_zero_weights_drop_their_observations(name):
    y, design, others = problem(name)
    want = probserve.glm(name, y[4:], design[4:], **{key: each[4:] for key, each in others.items()})
    y[0], design[1, 2], y[2], design[:4, 1], others["weights"][2:4] = NAN, NAN, -np.inf, 1e200, 0
    got = probserve.glm(name, y, design, **others)
    assert (got.status, got.missing) == (0, 2)
    assert_allclose(numbers(got), numbers(want), 1e-7)


@pytest.mark.grid
@pytest.mark.parametrize("columns", [3, 9])
@pytest.mark.parametrize("name", SCALES)
def test_rows_and_groups_equal_separate_regressions(backend, name, columns, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ELEMENTS", 5000)
    y, design, others = problem(name, 20, columns, fits=(60,))
    rng = np.random.default_rng(1)
    design[:3, 1], design[3:, 1], design[5, 2] = 1, 0, 1e7
    y[rng.random(y.shape) < 0.1], y[1], y[2, :3], y[3, :3], y[4, 9], y[5:, 5] = (
        NAN,
        NAN,
        NAN,
        0,
        np.inf,
        NAN,
    )
    method = {"cox_reid": True}
    by_row = probserve.glm(name, y, design, **others, **method)
    order = rng.permutation(y.size)
    flat = {key: each.ravel()[order] for key, each in others.items()}
    by_group = probserve.glm(
        name, y.ravel()[order], design[order % 20], **flat, groups=order // 20, **method
    )
    assert by_row.missing == by_group.missing == np.isnan(y).sum()
    assert by_row.reason[[1, 2, 4]].tolist() == [1, 8, 3]
    for row in range(0, 12):
        alone = probserve.glm(
            name, y[row], design, **{key: each[row] for key, each in others.items()}, **method
        )
        for got in (by_row, by_group):
            assert (got.status[row], got.reason[row]) == (alone.status, alone.reason)
            assert_allclose(numbers(got)[row], numbers(alone), 1e-5)


@pytest.mark.parametrize("has_rare_level", [False, True])
@pytest.mark.parametrize("name", SCALES)
def test_many_rows_equal_their_distinct_ones_with_weights(name, has_rare_level):
    """They start from a thinned sample, unless that lacks a level."""
    y, design, others = problem(name, fits=(2,))
    repeats = np.where(np.arange(40) == 1, 1, 1000)
    design = np.c_[design, repeats == 1] if has_rare_level else design
    y[:, 1] += 1
    tables = {key: np.repeat(each, repeats, 1) for key, each in (others | {"sample": y}).items()}
    got = probserve.glm(name, design=np.repeat(design, repeats, 0), **tables)
    want = probserve.glm(name, y, design, **others | {"weights": others["weights"] * repeats})
    assert_allclose(numbers(got), numbers(want), 1e-6, 1e-12)


def test_shapes():
    y, design, _ = problem(GENERALIZED, fits=(2, 5))
    got = probserve.glm(GENERALIZED, y, design, alpha=[0.1, 2], include_covariance=True)
    assert (got.coefficients.shape, got.covariance.shape) == ((2, 5, 3), (2, 5, 3, 3))
    assert scale_of(got)[:, 0].tolist() == [0.1, 2]
    assert probserve.glm("poisson", y[:0], design).p_values.shape == (0, 5, 3)
    assert probserve.glm("poisson", y[0, 0], design).parameters == {}


def test_no_columns_leave_the_exposure_as_the_mean():
    y, _, others = problem(GENERALIZED)
    got = probserve.glm(GENERALIZED, y, np.ones((len(y), 0)), **others, cox_reid=True)
    assert_allclose(
        scale_of(got), probserve.fit(GENERALIZED, y, mu=1, **others).parameters["alpha"]
    )


@pytest.mark.parametrize(
    ("name", "changes", "field", "words"),
    [
        ("poisson", {"design": np.arange(4)}, "design", "must be a matrix"),
        ("poisson", {"design": RISING.T}, "design", "each of the 4 observations"),
        ("poisson", {"design": np.where(RISING == 2, np.inf, 1)}, "design", r"design\[2, 1\]"),
        ("poisson", {"ridge": [1, 1, 1]}, "ridge", "2 columns"),
        ("poisson", {"ridge": [1, -1]}, "ridge", "at least 0"),
        ("poisson", {"alpha": 1}, "alpha", "does not take"),
        ("poisson", {"information": "fisher"}, "information", "observed, expected"),
        ("poisson", {"information": "robust", "test": "likelihood_ratio"}, "test", "robust"),
        ("poisson", {"average_of": 2}, "average_of", "does not take"),
        ("gamma", {"average_of": [1, 0, 1, 1]}, "average_of", "greater than 0"),
        ("poisson", {"new_design": [1, 2]}, "new_design", "matrix with design's 2 columns"),
        ("poisson", {"new_design": [[1, 2, 3]]}, "new_design", "2 columns"),
        ("poisson", {"new_design": [[1, np.inf]]}, "new_design", r"new_design\[0, 1\]"),
        *[("poisson", {"level": bad}, "level", "0 and 1") for bad in (0, 95, NAN, "0.9", True)],
        ("normal", {"exposure": 1}, "exposure", "does not take"),
        ("gamma", {"exposure": 0}, "exposure", "greater than 0"),
        ("gamma", {"prior_alpha": 1}, "prior_alpha", "does not take"),
        (GENERALIZED, {"prior_alpha": 1}, "prior_width", "needs"),
        (GENERALIZED, {"prior_alpha": 1, "prior_width": 0}, "prior_width", "greater than 0"),
        (GENERALIZED, {"prior_alpha": 1, "prior_width": 1, "alpha": 1}, "prior_alpha", "fixed"),
    ],
)
def test_bad_input_is_named(name, changes, field, words):
    with pytest.raises(probserve.InvalidInput, match=words) as refusal:
        probserve.glm(name, [1, 2, 9, 4], **{"design": RISING} | changes)
    assert refusal.value.field == field


def test_the_inputs_are_left_as_they_were():
    y, design, others = problem(GENERALIZED, fits=(3,))
    y[0], others["alpha"] = 0, np.array([1, NAN, 2])
    for each in (y, design, *others.values()):
        each.flags.writeable = False
    assert probserve.glm(GENERALIZED, y, design, **others).status.tolist() == [1, 2, 0]


def test_running_out_of_iterations_is_said(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_EVALUATIONS", 1)
    monkeypatch.setattr(estimates, "_MOST_PASSES", (1, 1))
    got = probserve.glm("poisson", *problem("poisson")[:2])
    assert got.status == 3
    assert np.isfinite(numbers(got)).all()


def job_of(name, y, design, **others):
    return read_arguments(
        find_operation("glm", name), {"sample": y, "design": design} | others
    ).job()


def test_it_stops_at_the_next_step_when_cancelled(monkeypatch):
    cancellation, steps = Cancellation(), []
    inverted = newton.inverted

    def cancelling(matrices):
        steps.append(cancellation.cancel())
        return inverted(matrices)

    monkeypatch.setattr(newton, "inverted", cancelling)
    with pytest.raises(TooSlow):
        default_engine().run(job_of("poisson", *problem("poisson")[:2]), cancellation)
    assert len(steps) == 1


EXTREME = [
    (
        [0, 8.3e51, 5.7e163, 2.3e265, 1.4e225, 0],
        [[1.2, -.67, -.42, -.05, 0, .03], [4.71, 1.78, -11.64, .03, 0, .01]],
    ),
    ([7.7e282, 0, 0, 9.4e255, 8.9e228, 9.9e91], [range(6)]),
    ([45, 0, 0, 6.6e118, 3.6e85, 0], [range(6)]),
]  # fmt: skip


@pytest.mark.parametrize("cox_reid", [False, True])
@pytest.mark.parametrize(("y", "columns"), EXTREME)
def test_extreme_counts_take_a_bounded_number_of_passes(y, columns, cox_reid):
    job = job_of(GENERALIZED, y, with_intercept(*columns), cox_reid=cox_reid)
    result = default_engine().run(job, Cancellation(most_evaluations=6 * 6000))
    assert np.isfinite(result.tensors["loglik"]) == (result.tensors["status"] != 2)
    with pytest.raises(probserve.TooLarge, match="iterations are over the limit of 600"):
        default_engine().run(job, Cancellation(most_evaluations=600))


@pytest.mark.parametrize(("y", "columns"), EXTREME)
def test_extreme_counts_reach_their_maximum(y, columns):
    assert assert_is_the_peak(GENERALIZED, y, with_intercept(*columns), {}).status == 0


@pytest.mark.parametrize(("y", "columns"), EXTREME)
def test_extreme_counts_converge_at_any_held_alpha(y, columns):
    design = with_intercept(*columns)
    best = probserve.glm(GENERALIZED, y, design)
    alphas = scale_of(best) * np.linspace(0.9, 1.1, 201)
    got = probserve.glm(GENERALIZED, np.tile(y, (len(alphas), 1)), design, alpha=alphas)
    assert (got.status == 0).all()
    assert_allclose([got.loglik.max(), got.loglik[100]], best.loglik, 1e-12)


@pytest.mark.parametrize("name", ["gamma", GENERALIZED])
def test_a_fitted_mean_beyond_float64_still_counts_for_the_scale(name):
    y = np.r_[np.tile([1e-200 if name == "gamma" else 0, 1, 1e3, 1e6], 500), 1]
    design = with_intercept(np.r_[np.tile([0, 0, 1, 2], 500), 300])
    got = assert_is_the_peak(name, y, design, {})
    assert (got.status, design[-1] @ got.coefficients > 800) == (0, True)


@pytest.mark.parametrize(("name", "far"), [("poisson", 3e3), (GENERALIZED, 9999), ("gamma", -9999)])
def test_a_far_row_that_the_thinned_start_does_not_see(name, far):
    y, design, _ = problem(name, 30_000, 2)
    design[5, 1] = far * np.sign(np.cov(y, design[:, 1])[0, 1])
    order = np.roll(np.arange(len(y)), -5)  # in which it does
    got, want = probserve.glm(name, y, design), probserve.glm(name, y[order], design[order])
    assert (got.status, want.status) == (0, 0)
    assert_allclose(numbers(got), numbers(want), 1e-5)


@pytest.mark.parametrize(
    ("name", "y"), [("gamma", [1, 2, 4, 3, 9, 5]), (GENERALIZED, [9, 6, 36, 9, 81, 15])]
)
def test_a_far_row_of_little_weight(name, y):
    design, others = with_intercept([0, 1, 2, 3, 4, 1e4]), {"weights": [1, 1, 1, 1, 1, 1e-6]}
    assert assert_is_the_peak(name, y, design, others).status == 0


def test_refits_and_predictions_count_in_the_cost():
    plain, tested, predicted = (
        evaluations(job_of("poisson", np.ones((50, 10)), np.ones((10, 4)), **others).plan)
        for others in ({}, {"test": "likelihood_ratio"}, {"new_design": np.ones((1000, 4))})
    )
    assert tested == 5 * plain
    assert predicted > plain + 3 * 50 * 1000


@pytest.mark.grid
@pytest.mark.parametrize(
    "method",
    [{"information": "robust"}, {"test": "likelihood_ratio"}, {"new_design": 300}],
    ids=str,
)
@pytest.mark.parametrize(("fits", "rows", "columns"), [(1, 50_000, 3), (3000, 8, 3), (1, 3000, 30)])
@pytest.mark.parametrize("name", ["gamma", GENERALIZED])
def test_the_memory_estimate_covers_inference(name, fits, rows, columns, method):
    y, design, others = problem(name, rows, columns, fits=(fits,))
    others |= {"average_of": others["weights"]} if name == "gamma" else {}
    if "new_design" in method:
        method = {"new_design": np.ones((300_000 // fits, columns))}
    job = job_of(name, y, design, **others, **method)
    probserve.glm("gamma", [1, 2], [[1], [1]])  # imports SciPy
    _, peak = peak_of(lambda: default_engine().run(job))
    assert peak < working_bytes(job)


def test_the_columns_count_in_the_cost():
    narrow, wide = (
        evaluations(job_of("poisson", np.ones(10), np.ones((10, p))).plan) for p in (2, 4000)
    )
    assert narrow < 1000 < 2**31 < wide


@pytest.mark.parametrize(
    ("fits", "rows", "columns", "is_grouped", "is_separated"),
    [
        (1, 200_000, 2, False, False),
        (1, 20_000, 40, False, True),
        (1, 20_000, 40, True, True),
        (20_000, 7, 3, False, False),
        (300, 100, 30, False, True),
        (3000, 30, 7, True, True),
        (1, 10, 300, False, False),
    ],
)
def test_the_memory_estimate_is_enough_and_close(fits, rows, columns, is_grouped, is_separated):
    y, design, others = problem(GENERALIZED, rows, 2, fits=(fits,))
    design = np.c_[design, np.random.default_rng(1).normal(size=(rows, columns - 2))]
    if is_separated:
        design[:, -1], y[:, 0] = np.arange(rows) == 0, 0
    if is_grouped:
        others = {key: each.ravel() for key, each in others.items()}
        y, design, others["groups"] = (
            y.ravel(),
            np.tile(design, (fits, 1)),
            np.arange(y.size) // rows,
        )
    ridge = 1.0 * (columns > rows)
    job = job_of(
        GENERALIZED, y, design, **others, ridge=ridge, cox_reid=True, include_covariance=True
    )
    probserve.glm("gamma", [1, 2], [[1], [1]])  # imports SciPy
    _, peak = peak_of(lambda: default_engine().run(job))
    assert peak < working_bytes(job) < 4 * peak


@pytest.mark.parametrize("name", ["normal", "poisson", "generalized_negative_binomial", "gamma"])
@pytest.mark.parametrize(("rows", "groups"), [(60, None), (60, 3), (40_000, None)])
def test_an_offset_is_added_to_the_predictors(name, rows, groups):
    random = np.random.default_rng(0)
    design, offset = np.c_[np.ones(rows), random.normal(size=rows)], random.normal(size=rows)
    y = 1.0 + random.poisson(random.gamma(2, np.exp(1 + design[:, 1] / 2 + offset)))
    others = {"groups": np.arange(rows) % groups} if groups else {}
    if name == "normal":
        expected = probserve.glm(name, y - offset, design, **others)
    else:
        expected = probserve.glm(name, y, design, exposure=np.exp(offset), **others)
    found = probserve.glm(name, y, design, offset=offset + 1000, **others)  # past exp's range
    assert not found.status.any()
    np.testing.assert_allclose(
        found.coefficients + np.array([1000, 0]), expected.coefficients, rtol=1e-8
    )
    np.testing.assert_allclose(found.coefficient_errors, expected.coefficient_errors, rtol=1e-7)
    np.testing.assert_allclose(found.loglik, expected.loglik, rtol=1e-10)


def test_a_missing_offset_drops_its_observation_and_an_infinite_one_is_refused():
    y, design = [2, 99, 6, 0, 0], [[1, 0], [1, 0], [1, 0], [1, 1], [1, 1]]
    found = probserve.glm("poisson", y, design, offset=[0, np.nan, np.log(3), 50, 50])
    assert (found.missing, found.reason) == (1, 9)
    np.testing.assert_allclose(found.coefficients[0], np.log(2))
    assert np.exp(found.coefficients.sum() + 50) < 1e-13
    with pytest.raises(probserve.InvalidInput, match=r"offset\[1\] must be finite"):
        probserve.glm("poisson", y, design, offset=[0, np.inf, 0, 0, 0])


def test_a_ridge_can_put_the_dispersion_far_beyond_the_survey():
    y, design = [0, 5.8e13, 0, 0, 0, 0], with_intercept(np.linspace(-1, 1, 6))
    got = probserve.glm(GENERALIZED, y, design, ridge=0.5)
    values = objective(GENERALIZED, y, design, {}, np.geomspace(1e-3, 1e15, 99), ridge=0.5)
    assert (got.status, scale_of(got) > 1e10) == (0, True)
    assert objective(GENERALIZED, y, design, {}, scale_of(got), ridge=0.5) >= values.max()


@pytest.mark.parametrize("noise", [1e-4, 1e-8])
def test_a_nearly_exact_gamma_regression_has_the_shape_of_its_fit(noise):
    y = 3 + noise * np.random.default_rng(0).normal(size=9)
    got, want = probserve.glm("gamma", y, np.ones((9, 1))), probserve.fit("gamma", y)
    assert_allclose(scale_of(got), want.parameters["alpha"], 1e-6)
    assert_allclose(got.standard_errors["alpha"], want.standard_errors["alpha"], 1e-6)
