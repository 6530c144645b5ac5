"""A line takes a quicker loop until it meets an edge. That must change no bit."""

import numpy as np
import pytest

import probserve
from tests.support.distributions import ENTRIES, everyday, input_names, trials_for

each_scalar = pytest.mark.parametrize("name", [name for name in ENTRIES if name != "dirichlet"])
each_precision = pytest.mark.parametrize("dtype", ["float64", "float32"])
each_form = pytest.mark.parametrize("is_log", [True, False], ids=["log", "plain"])
INTRUDERS = [np.nan, np.inf, -1, 0]


def one_by_one(name, sample, parameters, weights, **options):
    """With a missing sample before each element, which leaves no vector ordinary."""
    shape = sample.shape
    spaced = np.stack([np.full(shape, np.nan), sample], -1).ravel()
    each = {key: np.broadcast_to(value, shape).repeat(2) for key, value in parameters.items()}
    result = probserve.pdf_grad(name, spaced, **each, grad_output=weights.repeat(2), **options)
    outputs = {"density": result.density, **result.gradients}
    return {key: each[1::2].reshape(shape) for key, each in outputs.items()}, result.outside_support


def assert_same_as_one_by_one(name, sample, parameters, **options):
    options |= trials_for(name, 400)
    weights = np.random.default_rng(0).integers(0, 4, sample.shape).astype(float)
    wanted, outside = one_by_one(name, sample, parameters, weights, **options)
    each = {key: np.broadcast_to(value, sample.shape).copy() for key, value in parameters.items()}
    for given in (parameters, each):
        results = [
            probserve.pdf_grad(name, sample, **given, grad_output=weights, wrt=wrt, **options)
            for wrt in (list(given), input_names(name))
        ]
        for result in (*results, probserve.pdf(name, sample, **given, **options)):
            np.testing.assert_array_equal(result.density, wanted["density"])
            assert result.outside_support == outside
        for key, gradient in results[0].gradients.items():
            np.testing.assert_array_equal(gradient, results[1].gradients[key])
        for key, gradient in results[1].gradients.items():
            if gradient.shape == sample.shape:  # the others are sums
                np.testing.assert_array_equal(gradient, wanted[key])


@each_precision
@each_form
@each_scalar
def test_an_edge_anywhere_in_the_line(kernels, name, is_log, dtype):
    length = 299  # more than one test's worth of vectors, and a part of one
    shapes = [(length,), *[()] * len(input_names(name)[1:])]
    parameters = everyday(name, shapes, np.random.default_rng(0))
    spread = 200 if ENTRIES[name].is_discrete else 1  # too far apart for a table
    sample = np.tile(parameters.pop("sample") * spread, (45, 1))
    for row, position in enumerate([*range(0, length, 7), length - 1]):
        sample[row, position] = INTRUDERS[row % 4]
    rows = {key: np.full((45, 1), value) for key, value in parameters.items()}
    assert_same_as_one_by_one(name, sample, rows, is_log=is_log, dtype=dtype)


@each_precision
@each_form
@pytest.mark.parametrize("length", [2, 3, 7])
@each_scalar
def test_an_edge_anywhere_among_short_rows(kernels, name, length, is_log, dtype):
    shapes = [(75, length), *[(75, 1)] * len(input_names(name)[1:])]
    parameters = everyday(name, shapes, np.random.default_rng(0))
    clean = parameters.pop("sample")
    for turn, position in enumerate(range(0, 75 * length, 17 * length + 1)):
        sample = clean.copy()
        sample.flat[position] = INTRUDERS[turn % 4]
        assert_same_as_one_by_one(name, sample, parameters, is_log=is_log, dtype=dtype)


@each_precision
@each_form
@pytest.mark.parametrize("intruder", [*INTRUDERS, -np.inf, -0.0, 1e-40, 1e-310, 3e38, 1e308])
def test_an_edge_among_infinite_values(kernels, intruder, is_log, dtype):
    sample = np.random.default_rng(0).gamma(2, size=(3, 299))
    sample[:, ::3], sample[:, 200] = 0, intruder
    parameters = {"alpha": np.array([[0.5], [1], [3]]), "beta": 2.0}
    with np.errstate(over="ignore"):
        sample = sample.astype(dtype)
    assert_same_as_one_by_one("gamma", sample, parameters, is_log=is_log, dtype=dtype)


@each_precision
@pytest.mark.parametrize("neighbour", [1024, 2.5, 1e9, -3, np.nan])
@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if entry.is_discrete])
def test_a_listed_factorial_beside_one_that_is_not(kernels, name, neighbour, dtype):
    inputs = everyday(name, [(203,)], np.random.default_rng(0))
    options = {"is_log": True, "check_support": False, "dtype": dtype, **trials_for(name, 1020)}
    wanted = probserve.pdf(name, **inputs, **options).density
    inputs["sample"][::3] = neighbour
    got = probserve.pdf(name, **inputs, **options).density
    np.testing.assert_array_equal(np.delete(got, np.s_[::3]), np.delete(wanted, np.s_[::3]))
    alone = probserve.pdf(name, **{key: each[0] for key, each in inputs.items()}, **options)
    np.testing.assert_array_equal(got[0], alone.density)
