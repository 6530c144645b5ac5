"""The solver on objectives whose maxima are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from probserve.estimation.coordinates import Coordinates, maximise_within
from probserve.estimation.matrices import inverted
from probserve.estimation.newton import maximise
from probserve.estimation.objective import Derivatives
from probserve.estimation.outcomes import Reason, Status
from probserve.estimation.peaks import highest_peak
from probserve.fields import FINITE, NONNEGATIVE, POSITIVE, PROBABILITY, Domain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def of_one(function):
    """From a function that gives a value and two derivatives."""
    return lambda points, _: Derivatives.of_one_unknown(*function(points[:, 0]))


def parabolas(tops):
    def objective(values, rows, units):
        away = values - tops[rows]
        hessian = np.tile(-np.eye(tops.shape[1]), (len(rows), 1, 1))
        return Derivatives(-(away**2).sum(1) / 2, -away, hessian).in_units(units)

    return objective


def rosenbrock(points, _):
    functions = optimize.rosen, optimize.rosen_der, optimize.rosen_hess
    return Derivatives(*(-np.array([each(point) for point in points]) for each in functions))


@pytest.mark.parametrize("problems", [3, 100])  # which are inverted in different ways
@pytest.mark.parametrize("size", [2, 3])
def test_a_curved_valley_from_starts_where_it_is_not_concave(size, problems):
    starts = np.random.default_rng(0).normal(0, 3, (problems, size))
    found = maximise(rosenbrock, starts)
    assert (found.status == Status.CONVERGED).all()
    assert_allclose(found.point, 1, 1e-10)
    assert_allclose(found.covariance[0], np.linalg.inv(optimize.rosen_hess(np.ones(size))), 1e-5)
    assert_allclose(found.gain, -rosenbrock(starts, None).value)


def test_a_finished_problem_leaves_the_batch_and_a_start_of_nan_never_enters():
    seen = []

    def objective(points, rows):
        seen.append(rows.tolist())
        return rosenbrock(points, rows)

    found = maximise(objective, np.array([[1, 1], [np.nan, 0], [-1, 1]]))
    assert (seen[0], seen[1], found.status.tolist()) == ([0, 2], [2], [0, 2, 0])


@pytest.mark.parametrize("start", [-300, -30, 30, 300])
def test_an_exponential_from_far_on_either_side(start):
    objective = of_one(lambda x: (x - np.exp(x), 1 - np.exp(x), -np.exp(x)))
    found = maximise(objective, np.array([[start]], float))
    assert (found.status, found.point) == (0, pytest.approx(0, abs=1e-13))
    assert found.evaluations < 60


def test_a_step_out_of_the_support_only_fails():
    objective = of_one(lambda x: (np.log(x) - x, 1 / x - 1, -(x**-2)))
    found = maximise(objective, np.array([[1e3], [-1]]))
    assert found.status.tolist() == [Status.CONVERGED, Status.NO_ESTIMATE]
    assert_allclose(found.point[:, 0], [1, np.nan])


def test_a_peak_much_narrower_than_a_short_step():
    def function(x):
        z = 1e5 * x
        return -np.hypot(1, z), -1e5 * z / np.hypot(1, z), -1e10 / np.hypot(1, z) ** 3

    found = maximise(of_one(function), np.array([[3e-5], [1e-3]]), tolerance=1e-12)
    assert_allclose([*found.status, *found.point[:, 0]], 0, atol=1e-15)


@pytest.mark.parametrize(
    "function", [lambda x: (x**2, 2 * x, 2 + 0 * x), lambda x: (x, 1 + 0 * x, 0 * x)]
)
def test_neither_a_minimum_nor_an_endless_rise_has_converged(function):
    assert maximise(of_one(function), np.zeros((1, 1))).status != Status.CONVERGED


@pytest.mark.parametrize(
    ("domain", "start", "top", "wanted", "status"),
    [
        (FINITE, 3, -40, -40, 0),
        (POSITIVE, 3, 1e-3, 1e-3, 0),
        (NONNEGATIVE, 0, 5, 5, 0),
        (NONNEGATIVE, 3, -1, 0, 1),
        (PROBABILITY, 0.9, 0.01, 0.01, 0),
        (PROBABILITY, 0.1, 2, 1, 1),
        (Domain("between", 2, 7), 6.9, 2.5, 2.5, 0),
        (Domain("negative", high=0), -0.1, -9, -9, 0),
    ],
)
def test_each_kind_of_domain_beside_a_free_parameter(domain, start, top, wanted, status):
    coordinates = Coordinates.of([domain, FINITE], np.array([[start, 0.0]]), np.full((1, 2), 0.1))
    found = maximise_within(parabolas(np.array([[top, 1.0]])), coordinates)
    assert found.status == status
    assert_allclose(found.point, [[wanted, 1]], 1e-12)


def test_a_search_that_its_limit_stops_has_no_estimate():
    ones = np.ones((2, 1))
    coordinates, tops = Coordinates.of([POSITIVE], ones, 0 * ones), np.array([[5.0], [50]])
    found = maximise_within(parabolas(tops), coordinates, (0 * ones, 10 * ones))
    assert found.status.tolist() == [Status.CONVERGED, Status.NO_ESTIMATE]


def test_the_higher_peak_wins_though_the_survey_saw_the_other_higher():
    def function(x):
        broad, narrow = np.exp(-((x - 1) ** 2)), 1.1 * np.exp(-((x - 30) ** 2) / 90)
        first = -2 * (x - 1) * broad - (x - 30) / 45 * narrow
        second = (4 * (x - 1) ** 2 - 2) * broad + ((x - 30) ** 2 / 45 - 1) / 45 * narrow
        return broad + narrow, first, second

    def climb(start):
        return maximise(of_one(function), start[:, None])

    ends = np.exp([-0.8 * 3]), np.exp([0.8 * 6])
    assert_allclose(highest_peak(lambda x, _: function(x)[0], climb, *ends, False).point, [[30]])


@pytest.mark.parametrize(("count", "size"), [(50, 3), (5, 3), (5, 12)])
def test_an_indefinite_or_missing_matrix_harms_no_other(count, size):
    roots = np.random.default_rng(0).normal(size=(count, size, 2 * size))
    matrices = roots @ roots.mT
    matrices[1], matrices[3] = np.diag([-4, -4, *[1] * (size - 2)]), np.nan
    inverses, log_determinants, is_definite = inverted(matrices)
    assert np.flatnonzero(~is_definite).tolist() == [1, 3]
    assert_allclose(inverses[is_definite], np.linalg.inv(matrices[is_definite]), 1e-9)
    assert_allclose(log_determinants, np.linalg.slogdet(matrices)[1])
    assert_allclose(inverses[1], np.abs(np.linalg.inv(matrices[1])), atol=1e-15)


def test_only_a_boundary_or_a_failure_has_a_reason():
    status = np.array([0, 1, 1, 2, 2, 3])
    facts = {Reason.CONSTANT: np.arange(6) == 3, Reason.ALL_ZERO: np.isin(range(6), [0, 1, 5])}
    assert Reason.of(status, facts).tolist() == [0, 6, 0, 2, 7, 0]
