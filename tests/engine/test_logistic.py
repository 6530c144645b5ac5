"""Logistic regression: its maximum, its errors, and separation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import probserve

NAN = np.nan


def simulated(rows, columns, trials=1, strength=1, seed=0):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    chances = special.expit(design @ rng.normal(0, strength, columns))
    return rng.binomial(trials, chances).astype(float), design


def assert_is_the_maximum(result, y, design, trials=1, weights=1, offset=0):
    p = special.expit(design @ result.coefficients + offset)
    covariance = np.linalg.inv(design.T * (weights * trials * p * (1 - p)) @ design)
    errors = np.sqrt(np.diag(covariance))
    assert (result.status, result.reason) == (0, 0)
    assert np.abs(covariance @ design.T @ (weights * (y - trials * p)) / errors).max() < 1e-9
    assert_allclose(result.coefficient_errors, errors, 1e-6)
    assert_allclose(result.p_values, 2 * stats.norm.sf(abs(result.coefficients) / errors), 1e-4)
    assert result.loglik == pytest.approx((weights * stats.binom.logpmf(y, trials, p)).sum(), 1e-11)


@pytest.mark.parametrize("rows", [60, 40_000])
def test_zeros_and_ones(backend, rows):
    y, design = simulated(rows, 4)
    design *= [1, 1e-9, 1e9, 1]
    assert_is_the_maximum(probserve.glm("binomial", y > 0, design), y, design)


def test_trials_weights_offsets_and_predictions(backend):
    rng = np.random.default_rng(1)
    given = {"trials": rng.integers(0, 9, 50), "weights": rng.integers(0, 3, 50)}
    y, design = simulated(50, 3, given["trials"])
    given["offset"] = rng.normal(0, 0.1, 50)
    result = probserve.glm("binomial", y, design, **given, new_design=design[:4])
    assert_is_the_maximum(result, y, design, **given)
    assert_allclose(result.means, special.expit(design[:4] @ result.coefficients))
    assert (
        np.diff([0 * y[:4], result.means_lower, result.means, result.means_upper], axis=0) > 0
    ).all()


def test_rare_failures_mirror_rare_successes():
    rare, common = (
        probserve.glm("binomial", y, [[1, 0], [1, 1]], trials=1e12)
        for y in ([3, 9], [1e12 - 3, 1e12 - 9])
    )
    assert_allclose(rare.coefficients, np.log([3e-12, 3]), 1e-10)
    assert_allclose(common.coefficients, -rare.coefficients, 1e-12)
    assert_allclose(
        [common.loglik, *common.coefficient_errors], [rare.loglik, *rare.coefficient_errors]
    )


@pytest.mark.parametrize(("rows", "columns"), [(6, 2), (12, 3), (40, 8)])
def test_separation_is_found_wherever_a_linear_program_finds_it(rows, columns):
    fits = [simulated(rows, columns, strength=1.5, seed=seed) for seed in range(60)]
    y, design = map(np.array, zip(*fits, strict=True))
    design[:, 1:, -1] = design[:, 1:, -1] > 1  # a rare level
    groups = np.repeat(np.arange(len(y)), rows)
    result = probserve.glm("binomial", y.ravel(), design.reshape(-1, columns), groups=groups)
    signed = design * (2 * y - 1)[..., None]
    is_separated = [
        optimize.linprog(-a.sum(0), -a, 0 * a[:, 0], bounds=(-1, 1)).fun < -1e-7 for a in signed
    ]
    assert 0 < sum(is_separated) < len(y)
    assert_array_equal(result.status, is_separated)
    margins = np.einsum("bsp,bp->bs", signed, result.coefficients)
    assert_allclose(result.loglik, special.log_expit(margins).sum(1), 0, 1e-9)
    assert np.abs(np.einsum("bsp,bs->bp", signed, special.expit(-margins))).max() < 1e-9


@pytest.mark.parametrize("is_success", [False, True])
def test_a_level_with_one_outcome_leaves_the_rest_right(is_success):
    design, y = [[1, 0], [1, 0], [1, 1], [1, 1]], [3, 6, 5 * is_success, 2 * is_success]
    given = {"trials": [10, 20, 5, 2], "offset": [0, 0, 60, -60], "new_design": design[1:3]}
    result = probserve.glm("binomial", y, design, **given)
    assert (result.status, result.reason) == (1, 9)
    assert result.coefficients[1] * (1 if is_success else -1) > 80
    assert_allclose(result.coefficient_errors, [(30 * 0.3 * 0.7) ** -0.5, NAN])
    assert_allclose(result.means, [0.3, is_success], 1e-9, 1e-12)
    tested = probserve.glm("binomial", y, design, **given, test="likelihood_ratio")
    assert 0 <= tested.p_values[1] < 0.05


def test_one_rare_level_in_a_long_sample():
    y, design = simulated(40_000, 3)
    design[:, 2] = np.arange(len(y)) % 1700 == 1  # which no thinned sample sees
    assert_is_the_maximum(probserve.glm("binomial", y, design), y, design)
    assert probserve.glm("binomial", np.maximum(y, design[:, 2]), design).reason == 9


def test_each_row_has_its_own_outcome():
    rows = [[0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 1, 1], [1, 0, 1, 0], [0, 2, 1, 0], [0, 0.5, 1, 0]]
    design = np.column_stack([np.ones(4), np.arange(4)])
    result = probserve.glm("binomial", rows, design, trials=1, information="robust")
    assert (result.status.tolist(), result.reason.tolist()) == (
        [1, 1, 1, 0, 2, 2],
        [6, 9, 9, 0, 3, 3],
    )
    assert probserve.glm("binomial", rows[2], design, ridge=[0, 1]).status == 0
    with pytest.raises(probserve.InvalidInput, match="unless trials is given"):
        probserve.glm("binomial", rows, design)


def test_only_counts_of_several_trials_warn_of_overdispersion():
    y, ones = np.array([1, 40, 3, 45, 9, 30]), np.ones((6, 1))
    with pytest.warns(UserWarning, match=r"30\.8 times.*Set information to robust"):
        plain = probserve.glm("binomial", y, ones, trials=50)
    robust = probserve.glm("binomial", y, ones, trials=50, information="robust")
    assert_allclose(robust.coefficient_errors, plain.coefficient_errors * 30.8**0.5, 1e-2)
    assert probserve.glm("binomial", [0, 1] * 3, ones, offset=[9, -9] * 3).status == 0
