"""probserve.torch, and PyTorch's tensors as inputs. Needs the torch extra."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.autograd import functional, gradcheck

import probserve
import probserve.torch
from probserve.distributions import DISTRIBUTIONS
from probserve.operators import OPERATORS
from tests.docs import pages


@pytest.fixture(params=["library", "client"])
def service(request, server):
    with probserve.Client(str(server.base_url)) as client:
        yield client if request.param == "client" else None


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def example(name):
    """A sample of two rows, the first parameter one a row, and any other shared by the rows."""
    distribution = DISTRIBUTIONS[name]
    row = np.array(distribution.sample.example, float)
    sample = np.stack([row, row[[1, 1, 0]] if not distribution.has_components else row[::-1]])
    if distribution.has_components:
        sample = np.stack([sample, np.roll(sample, 1, -1)])
    first, *others = (np.squeeze(each.example) for each in distribution.parameters)
    values = [np.stack([first, first * 0.9 - 0.05]), *others]
    names = [each.name for each in distribution.parameters]
    return torch.tensor(sample), dict(zip(names, map(leaf, values), strict=True))


def passes_gradcheck(function, inputs):
    return gradcheck(
        lambda *given: function(**dict(zip(inputs, given, strict=True))), [*inputs.values()]
    )


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_densities(service, name, is_log):
    sample, parameters = example(name)
    sample.requires_grad = not DISTRIBUTIONS[name].is_discrete
    assert passes_gradcheck(
        lambda **given: probserve.torch.pdf(name, **given, is_log=is_log, client=service),
        {"sample": sample, **parameters},
    )


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.filterwarnings("ignore:sample and the parameters")
def test_likelihoods(service, name):
    sample, parameters = example(name)
    shared = {
        key: leaf(value[0].tolist()) if value.ndim else value for key, value in parameters.items()
    }
    groups = torch.arange(sample.shape[1] * 2) % 2
    for data, given, more in (
        (sample, parameters, {}),
        (sample, shared, {}),
        (sample[0], parameters, {}),
        (sample[0], shared, {"weights": 2}),
        (sample.flatten(0, 1), parameters, {"groups": groups}),
        (sample.flatten(0, 1), shared, {"groups": groups}),
    ):
        fixed = {"distribution": name, "sample": data, "client": service, **more}
        assert passes_gradcheck(
            lambda fixed=fixed, **given: probserve.torch.loglik(**fixed, **given), given
        )


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(service, name):
    assert passes_gradcheck(
        lambda **given: probserve.torch.elementwise(name, **given, client=service),
        {"lhs": leaf([[0.7], [2.9]]), "rhs": leaf([0.4, 1.3, 3.1])},
    )


def test_a_kept_sample_trains_to_the_maximum_likelihood_fit(server):
    sample = np.random.default_rng(0).gamma(3, 0.5, 1000)
    logs = leaf([0, 0])
    optimizer = torch.optim.LBFGS([logs], line_search_fn="strong_wolfe", max_iter=100)
    with probserve.Client(str(server.base_url)) as client:
        kept = client.keep(sample)

        def loss():
            optimizer.zero_grad()
            alpha, beta = logs.exp()
            value = -probserve.torch.loglik("gamma", kept, alpha=alpha, beta=beta, client=client)
            value.backward()
            return value

        optimizer.step(loss)
    fitted = np.stack([*probserve.fit("gamma", sample).parameters.values()])
    assert logs.exp().tolist() == pytest.approx(fitted, rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_gradient_has_its_inputs_dtype(service, dtype):
    lam = leaf([2, 4], dtype)
    probserve.torch.pdf("poisson", [1, 2], lam=lam, is_log=True, client=service).sum().backward()
    assert (lam.grad.dtype, lam.grad.tolist()) == (dtype, [-0.5, -0.5])


def test_a_result_that_is_not_used_adds_nothing(service):
    lam = leaf([1, np.nan])
    probserve.torch.loglik("poisson", [[3], [3]], lam=lam, client=service)[0].backward()
    assert lam.grad.tolist() == [2, 0]


def test_a_gradient_that_cannot_be_had_is_refused():
    with pytest.raises(probserve.InvalidInput, match="exposure"):
        probserve.torch.pdf("poisson", [1], lam=leaf(1), exposure=leaf(1))
    with pytest.raises(probserve.InvalidInput, match="sample"):
        probserve.torch.loglik("exponential", leaf([1]), lam=1)
    with pytest.raises(probserve.InvalidInput, match="weights"):
        probserve.torch.loglik("exponential", [1, 2], lam=1, weights=[leaf(1), 2])


FUNCTIONS = {
    "loglik": lambda lam: probserve.torch.loglik("poisson", [1, 2, 3], lam=lam),
    "pdf": lambda lam: probserve.torch.pdf("poisson", [1, 2, 3], lam=lam, is_log=True).sum(),
    "elementwise": lambda lam: probserve.torch.elementwise("power", lam, 3),
}


@pytest.mark.parametrize("before", [torch.clone, torch.exp])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_second_derivative_raises_and_a_first_never_does(function, before):
    def whole(x):
        return function(before(x))

    at = leaf(1.5)
    for transform in (functional.hessian, functional.jvp, functional.hvp, functional.vhp):
        with pytest.raises(RuntimeError, match="cannot differentiate its gradients"):
            transform(whole, at)
    (slope,) = torch.autograd.grad(whole(at), at, create_graph=True)
    assert slope.item() == pytest.approx((whole(at + 1e-6) - whole(at - 1e-6)).item() / 2e-6)
    with pytest.raises(RuntimeError, match="cannot differentiate its gradients"):
        (slope + at).backward()


@pytest.mark.parametrize("holder", [np.array, list, pd.Series])
def test_an_input_may_be_refilled_before_the_backward_pass(service, holder):
    sample, lam = holder([1.0, 5.0]), leaf(2)
    total = (
        probserve.torch.pdf("poisson", sample, lam=lam, is_log=True, client=service).sum()
        + probserve.torch.loglik("poisson", [sample, sample], lam=lam, client=service).sum()
        + probserve.torch.elementwise("mul", sample, lam, client=service).sum()
    )
    sample[:] = [70.0, 80.0]
    total.backward()
    assert lam.grad.item() == pytest.approx(1 + 2 + 6)


def test_gradients_reach_the_tensors_in_a_list(service):
    first, second = leaf(2, torch.float32), leaf([4, 1])
    value = probserve.torch.pdf("poisson", 4, lam=[(first, 3), second], is_log=True, client=service)
    value.sum().backward()
    assert (value.dtype, first.grad.item(), second.grad.tolist()) == (torch.float64, 1, [0, 3])
    with pytest.raises(probserve.InvalidInput, match="ragged"):
        probserve.torch.pdf("poisson", 4, lam=[first, second])


def test_a_bfloat16_softmax_is_on_the_simplex(service):
    logits = leaf(np.random.default_rng(0).normal(size=(20, 7)), torch.bfloat16)
    rows, alpha = logits.softmax(-1), torch.full((7,), 2.0)
    for sample in (rows, list(rows)):
        value = probserve.torch.pdf("dirichlet", sample, alpha=alpha, is_log=True, client=service)
        assert value.isfinite().all()
        (slope,) = torch.autograd.grad(value.sum(), rows)
        torch.testing.assert_close(slope, 1 / rows)
    assert (service or probserve).loglik("dirichlet", rows, alpha=alpha).outside_support == 0


def test_a_tensor_that_numpy_cannot_hold_is_refused_with_a_remedy():
    with pytest.raises(probserve.InvalidInput, match=r"sparse_coo.*to_dense"):
        probserve.pdf("poisson", torch.eye(2).to_sparse(), lam=1)


def test_tensors_are_inputs_like_any_other(service):
    tensor = leaf([[1, 2, 3], [4, 5, 6]], torch.float32).T[::2]
    result = (service or probserve).elementwise("mul", tensor, 2)
    assert (result.result.tolist(), result.dtype) == ([[2, 8], [6, 12]], "float32")


def test_the_manuals_snippets(server, tmp_path):
    reader = pages.Reader(tmp_path, server.port)
    blocks = [block for page in pages.PAGES for block in pages.blocks_to_run(page, __file__)]
    assert blocks
    for block in blocks:
        reader.follow(block)
