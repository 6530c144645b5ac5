"""Long rows of counts are looked up in a table. That must change no bit."""

import numpy as np
import pytest

import probserve
from tests.support.distributions import ENTRIES, example, trials_for

DISCRETE = [name for name, entry in ENTRIES.items() if entry.is_discrete]


def assert_same_as_one_by_one(name, sample, dtype, **options):
    """A weight for each sample rules out a table."""
    inputs = example(name) | {"sample": sample, "dtype": dtype, **options} | trials_for(name, 2**21)
    got, wanted = (
        probserve.pdf_grad(name, **inputs, grad_output=weight)
        for weight in (3, np.full(len(sample), 3))
    )
    np.testing.assert_array_equal(got.density, wanted.density)
    np.testing.assert_array_equal(probserve.pdf(name, **inputs).density, wanted.density)
    assert got.outside_support == wanted.outside_support
    for key, gradient in got.gradients.items():
        np.testing.assert_array_equal(gradient, wanted.gradients[key])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", DISCRETE)
def test_around_each_threshold(kernels, name, dtype):
    rng = np.random.default_rng(0)
    for length in (63, 64, 67, 1023, 2048, 2113):
        for lowest, size in ((0, 1), (0, length // 2), (5, length // 2 + 1), (2**21 - 9, 18)):
            sample = lowest + rng.permutation(np.arange(length) % size)
            assert_same_as_one_by_one(name, sample, dtype, is_log=bool(length % 2))


@pytest.mark.parametrize("intruder", [np.nan, np.inf, -np.inf, -1, 0.5, 1e30, -0.0])
@pytest.mark.parametrize("name", DISCRETE)
def test_one_sample_that_is_no_small_count(kernels, name, intruder):
    for position in (0, 100, 202):
        sample = np.arange(203.0) % 9
        sample[position] = intruder
        assert_same_as_one_by_one(name, sample, "float64", is_log=True)


@pytest.mark.parametrize("name", DISCRETE)
def test_each_row_has_its_own_table(kernels, name):
    sample = np.random.default_rng(0).integers(0, 20, (9, 100)).astype(float)
    sample[4, 7] = -1
    scales = np.linspace(0.5, 1, 9)
    rows = {key: value * scales for key, value in example(name).items() if key != "sample"}
    each = {key: np.repeat(value, 100).reshape(9, 100) for key, value in rows.items()}
    trials = trials_for(name, np.arange(20, 29))
    got, wanted = (probserve.pdf(name, sample, **given, **trials) for given in (rows, each))
    np.testing.assert_array_equal(got.density, wanted.density)
    assert got.outside_support == 1


@pytest.mark.parametrize("missing", [slice(None, None, 3), slice(-2, None), slice(None)], ids=str)
@pytest.mark.parametrize("name", DISCRETE)
def test_missing_samples_are_looked_up_and_counted_once(kernels, name, missing):
    sample = np.arange(203.0) % 9 + 2
    sample[missing] = np.nan
    assert_same_as_one_by_one(name, sample, "float32", is_log=True)
    got, wanted = (
        probserve.loglik(name, **example(name) | {"sample": each}, **trials_for(name, 12))
        for each in (sample, sample[~np.isnan(sample)])
    )
    assert got.missing == len(sample[missing])
    np.testing.assert_allclose(got.loglik, wanted.loglik, rtol=1e-14)
