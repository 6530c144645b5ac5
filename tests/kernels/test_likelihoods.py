"""Sums, groups and exposure, against the plain densities of expanded inputs."""

import math

import numpy as np
import pytest

import probserve
from probserve.distributions import DISTRIBUTIONS
from probserve.fields import EXPOSURE
from tests.support.distributions import ENTRIES, everyday, example, trials_for

EXPOSED = [name for name, entry in DISTRIBUTIONS.items() if entry.per is EXPOSURE]
RTOL = {"float64": 1e-11, "float32": 1e-4, "float16": 1e-4}


def drawn(name, sample_shape, parameter_shape, dtype="float64", components=3):
    shapes = [sample_shape, *[parameter_shape] * len(DISTRIBUTIONS[name].parameters)]
    inputs = everyday(name, shapes, np.random.default_rng(0), components)
    inputs = {key: value.astype(dtype) for key, value in inputs.items()}
    return inputs.pop("sample"), inputs


def assert_close(got, wanted, rtol=1e-11):
    assert got.shape == np.shape(wanted)
    scale = np.abs(wanted)[np.isfinite(wanted)].max(initial=1)
    np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol * scale)


def summed_by(groups, count, terms):
    total = np.zeros((count, *terms.shape[1:]))
    np.add.at(total, groups, terms)
    return total


@pytest.mark.parametrize("dtype", RTOL)
@pytest.mark.parametrize("shape", [(1,), (70, 7), (5, 1), (3, 1500), (2, 3, 65)], ids=str)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_is_the_weighted_sum(backend, name, shape, dtype):
    sample, parameters = drawn(name, shape, shape[:-1], dtype)
    weights = np.random.default_rng(1).integers(0, 4, shape).astype(dtype)
    result = probserve.loglik(name, sample, weights=weights, **parameters)
    plain = probserve.pdf_grad(
        name,
        sample,
        **parameters,
        grad_output=weights,
        is_log=True,
        check_support=False,
        dtype="float64",
    )
    assert (result.dtype, result.loglik.dtype) == (dtype, np.float64)
    assert_close(result.loglik, (weights * plain.density).sum(-1), RTOL[dtype])
    assert list(result.gradients) == list(parameters)
    for key, gradient in result.gradients.items():
        assert gradient.dtype == np.float64
        assert_close(gradient, plain.gradients[key], RTOL[dtype])


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_one_sample_under_many_parameter_sets(backend, name):
    sample, parameters = drawn(name, (11,), (4, 2))
    plain = probserve.pdf(name, sample[None, None], **parameters, is_log=True).density
    assert_close(probserve.loglik(name, sample, **parameters).loglik, plain.sum(-1))


@pytest.mark.parametrize("length", [4, 37, 300])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_dropped_observations(backend, name, length):
    sample, parameters = drawn(name, (length,), ())
    parameters |= trials_for(name, 5)
    clean = probserve.loglik(name, sample[1:-2], **parameters)
    weights = np.ones(length)
    sample[0], sample[-2], sample[-1], weights[-2:] = np.nan, np.inf, np.nan, 0
    result = probserve.loglik(name, sample, weights=weights, **parameters)
    assert (result.missing, result.outside_support) == (2, 0)
    assert_close(result.loglik, clean.loglik)
    for key, gradient in result.gradients.items():
        assert_close(gradient, clean.gradients[key])


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_bad_observation_or_parameter_spoils_only_its_sum(backend, name):
    sample, parameters = drawn(name, (4, 9), (4,))
    clean = probserve.loglik(name, sample, **parameters).loglik
    sample[1, 8] = (*ENTRIES[name].outside, np.inf)[0]
    next(iter(parameters.values()))[2] = np.nan
    weights = np.ones((4, 9))
    weights[3, 0] = np.nan
    result = probserve.loglik(name, sample, weights=weights, **parameters)
    assert_close(result.loglik, [clean[0], -np.inf, np.nan, np.nan])
    assert (result.missing, result.outside_support) == (0, 1)
    for gradient in result.gradients.values():
        assert np.isfinite(gradient[:2]).all()
        assert np.isnan(gradient[2:]).all()


@pytest.mark.parametrize(
    ("length", "count", "components"), [(1, 3, 3), (5, 2, 3), (90, 400, 70), (40_000, 5, 2)]
)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_groups(backend, name, length, count, components):
    sample, parameters = drawn(name, (length,), (count,), components=components)
    rng = np.random.default_rng(1)
    groups, weights = rng.integers(0, count, length), rng.uniform(0, 2, length)
    gathered = {key: value[groups] for key, value in parameters.items()}
    plain = probserve.pdf_grad(name, sample, **gathered, grad_output=weights, is_log=True)

    scored = probserve.pdf_grad(
        name, sample, **parameters, groups=groups, grad_output=weights, is_log=True
    )
    result = probserve.loglik(name, sample, **parameters, groups=groups, weights=weights)
    assert_close(scored.density, plain.density)
    assert_close(scored.gradients["sample"], plain.gradients["sample"])
    assert_close(result.loglik, summed_by(groups, count, weights * plain.density))
    for key in parameters:
        wanted = summed_by(groups, count, plain.gradients[key])
        assert_close(scored.gradients[key], wanted)
        assert_close(result.gradients[key], wanted)


@pytest.mark.parametrize("dtype", RTOL)
def test_a_scalar_serves_every_group(backend, dtype):
    result = probserve.loglik(
        "normal", [1, 2, 4], mu=[0, 1, 2], sigma=1, groups=[2, 0, 2], dtype=dtype
    )
    assert result.gradients["mu"].tolist() == [2, 0, 1]
    assert result.gradients["sigma"].tolist() == 3 + 0 + 3
    assert result.loglik[1] == 0


@pytest.mark.parametrize("name", EXPOSED)
def test_exposure_multiplies_the_mean(backend, name):
    sample, parameters = drawn(name, (70, 7), (70,))
    exposure = np.random.default_rng(1).uniform(0.1, 9, (1, 7))
    mean = next(iter(parameters))
    scaled = parameters | {mean: parameters[mean][:, None] * exposure}
    plain = probserve.pdf_grad(name, sample, **scaled, is_log=True)
    wanted = plain.gradients | {mean: (plain.gradients[mean] * exposure).sum(1)}

    density = probserve.pdf(name, sample, **parameters, exposure=exposure).density
    assert_close(density, np.exp(plain.density))
    result = probserve.loglik(name, sample, **parameters, exposure=exposure)
    assert_close(result.loglik, plain.density.sum(1))
    for key, gradient in result.gradients.items():
        assert_close(gradient, wanted[key])


@pytest.mark.parametrize("name", EXPOSED)
def test_at_an_exposure_of_zero_only_a_count_of_zero_is_possible(backend, name):
    _, parameters = drawn(name, (2,), ())
    result = probserve.pdf_grad(name, [0, 3], **parameters, exposure=0, is_log=True)
    assert result.density.tolist() == [0, -math.inf]
    assert not any(gradient.any() for gradient in result.gradients.values())


def test_the_exposed_mean_may_underflow(kernels):
    result = probserve.loglik("poisson", [1], lam=1e-200, exposure=1e-200)
    np.testing.assert_allclose(result.loglik, -400 * math.log(10), rtol=1e-14)
    np.testing.assert_allclose(result.gradients["lam"], 1e200, rtol=1e-14)


@pytest.mark.parametrize("groups", [None, np.zeros(100_000, int)], ids=["row", "group"])
def test_long_sums_lose_nothing(kernels, groups):
    sample = np.full(100_000, 0.1)
    term = probserve.pdf("exponential", 0.1, lam=3, is_log=True).density
    total = probserve.loglik("exponential", sample, lam=3, groups=groups).loglik
    np.testing.assert_allclose(total, term * len(sample), rtol=1e-14)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_no_observations(backend, name):
    parameters = example(name)
    nothing = np.zeros((0, *parameters.pop("sample").shape))
    assert probserve.loglik(name, nothing, **parameters).loglik == 0
    grouped = probserve.loglik(name, nothing, **parameters, groups=[], num_groups=2)
    assert grouped.loglik.tolist() == [0, 0]
    assert not any(gradient.any() for gradient in grouped.gradients.values())
