"""One kernel of each loop against the CPU: the first thing to run on a card."""

import numpy as np
import pytest

import probserve
from tests.gpu.support import assert_gpu_agrees, assert_same, drawn, spoil


@pytest.fixture(autouse=True)
def gpu(cupy, use_gpu):
    return use_gpu()


def test_an_operator():
    lhs, rhs = np.random.default_rng(0).normal(size=(2, 5001)).astype(np.float16)
    assert_gpu_agrees(probserve.elementwise, "add", lhs=lhs, rhs=rhs)


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_a_density_and_its_sums(name):
    inputs = drawn(name, (3, 5001), (3,), (), dtype="float32")
    spoil(inputs["sample"], np.nan)
    assert assert_gpu_agrees(probserve.loglik, name, **inputs).missing


def test_a_tail_and_its_quantile():
    inputs = drawn("poisson", (3, 501), (3,))
    tail = assert_gpu_agrees(probserve.sf_grad, "poisson", **inputs, is_log=True).probability
    back = probserve.quantile(
        "poisson", tail, lam=inputs["lam"], upper=True, is_log=True, device="gpu"
    )
    assert (back.quantile == inputs["sample"]).all()


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_draws_from_parameters_on_the_card(cupy, name):
    parameters = {key: each for key, each in drawn(name, (), (3,), ()).items() if key != "sample"}
    on_card = {key: cupy.asarray(each) for key, each in parameters.items()}
    got = probserve.draw(name, 501, **on_card, seed=1)
    assert got.device == "gpu"
    assert_same(got, probserve.draw(name, 501, **parameters, seed=1, device="cpu"))


def test_a_retry():
    inputs = drawn("gamma", (300,), (), ()) | {"alpha": 1e-310}
    assert_gpu_agrees(probserve.pdf_grad, "gamma", **inputs, is_log=True)


def test_a_conversion_and_a_check(cupy):
    sample, lam = np.arange(100, dtype=np.int8), np.float32([1, 2])
    got = probserve.pdf("exponential", cupy.asarray(sample[None]), lam=cupy.asarray(lam))
    assert got.device == "gpu"
    assert_same(got, probserve.pdf("exponential", sample[None], lam=lam, device="cpu"))
    with pytest.raises(probserve.InvalidInput, match="lam"):
        probserve.pdf("exponential", cupy.asarray(sample[None]), lam=cupy.asarray(-lam))


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_second_derivatives_and_weighted_gradients_stay_on_the_card(cupy, name):
    inputs = drawn(name, (3, 501), (), (3,), dtype="float32") | {"grad_output": np.arange(3.0)}
    on_card = {key: cupy.asarray(each) for key, each in inputs.items()}
    got = probserve.loglik(name, **on_card, include_hessian=True)
    assert (got.device, type(got.hessian)) == ("gpu", cupy.ndarray)
    assert_same(got, probserve.loglik(name, **inputs, include_hessian=True, device="cpu"))
