"""probserve.torch, and PyTorch's tensors as inputs. Needs the torch extra."""

import gc
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.special
import torch
from torch import func
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import probserve
import probserve.torch
from probserve import library
from probserve.backends.devices import Devices
from probserve.backends.native import NativeBackend
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.runner import Engine
from probserve.operators import OPERATORS
from tests.clients import autograd_card
from tests.clients.autograd_cases import MAPPED, ONCE, WITH_TAILS, layouts, operator
from tests.clients.autograd_readings import READINGS, warnings_of_two_readings
from tests.docs import pages
from tests.support import backends

NOT_OFFERED = "cannot differentiate its gradients"
pytestmark = pytest.mark.one_case  # each is a whole gradient check, or a compile


@pytest.fixture
def calls(monkeypatch):
    """The names of the operations that the library runs."""
    engine, names = library.default_engine(), []
    run = engine.run
    monkeypatch.setattr(
        engine, "run", lambda job: names.append(job.plan.operation.name) or run(job)
    )
    return names


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def prepared(case, client=None):
    return case.on(probserve.torch, client, torch.tensor), tuple(map(leaf, case.moving.values()))


def check(case, client, twice=False):
    function, inputs = prepared(case, client)
    assert_close(function(*inputs), torch.tensor(case.expected()), rtol=0, atol=0)
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=bool(client))
    if twice and (not client or "exposure" in case.fixed):  # requests are slow, so only a few
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def scalar(function):
    """Not linear in the results, so that their cotangents depend on the inputs too."""
    return lambda *inputs: function(*inputs).sin().sum()


# Derivatives against finite differences


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_densities(service, name, is_log):
    for case in layouts("pdf", name, is_log=is_log).values():
        check(case.moving_sample(), service)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_log_densities_twice(service, name):
    for case in layouts("pdf", name, is_log=True).values():
        check(case.moving_sample(), service, twice=True)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.filterwarnings("ignore:sample and the parameters")
def test_likelihoods_twice(service, name):
    cases = layouts("loglik", name)
    flat = replace(cases["rows"], fixed={"sample": cases["rows"].fixed["sample"][0], "weights": 2})
    uncounted = replace(cases["shared by groups"], options={})
    for case in (*cases.values(), flat, uncounted):
        check(case, service, twice=True)


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("function", ["cdf", "sf"])
@pytest.mark.parametrize("name", WITH_TAILS)
def test_tails(service, name, function, is_log):
    cases = layouts(function, name, is_log=is_log)
    check(cases["rows"].moving_sample(), service)
    check(cases["groups"].moving_sample(), service)


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(service, name):
    check(operator(name), service)


# Transforms


HESSIANS = {
    "hessian": func.hessian,
    "jacrev(jacrev)": lambda f: func.jacrev(func.jacrev(f)),
    "jacrev(jacfwd)": lambda f: func.jacrev(func.jacfwd(f)),
    "jacfwd(jacfwd)": lambda f: func.jacfwd(func.jacfwd(f)),
    "functional.hessian": lambda f: lambda x: functional.hessian(f, x),
    "functional.hvp": lambda f: lambda x: by_rows(functional.hvp, f, x),
    "functional.vhp": lambda f: lambda x: by_rows(functional.vhp, f, x),
}
COUNTS = torch.tensor([[0.0, 3, 7], [1, 1, 4]], dtype=torch.float64)


def by_rows(product, function, at):
    return torch.stack([product(function, at, row)[1] for row in torch.eye(len(at)).double()])


def in_pytorch(x):
    k, p = x[:2, None].exp(), x[2].sigmoid()
    distribution = torch.distributions.NegativeBinomial(k, 1 - p, validate_args=False)
    return distribution.log_prob(COUNTS).sum(-1)


def as_loglik(x):
    return probserve.torch.loglik("negative_binomial", COUNTS, k=x[:2].exp(), p=x[2].sigmoid())


def as_pdf(x):
    given = {"k": x[:2].exp(), "p": x[2].sigmoid(), "is_log": True}
    return probserve.torch.pdf("negative_binomial", COUNTS, **given).sum(-1)


@pytest.mark.parametrize("hessian", HESSIANS.values(), ids=HESSIANS)
@pytest.mark.parametrize("function", [as_loglik, as_pdf])
def test_each_way_to_a_hessian_agrees_with_pytorchs_own_density(function, hessian):
    at = torch.tensor([0.3, 1.1, -0.4], dtype=torch.float64)
    assert_close(hessian(scalar(function))(at), func.hessian(scalar(in_pytorch))(at))


@pytest.mark.parametrize("third", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("hessian", list(HESSIANS.values())[:4], ids=list(HESSIANS)[:4])
def test_a_third_derivative_raises(hessian, third):
    at = torch.tensor([0.3, 1.1, -0.4], dtype=torch.float64)
    with pytest.raises(NotImplementedError, match=NOT_OFFERED):
        third(hessian(scalar(as_loglik)))(at)


@pytest.mark.parametrize("third", [func.jacfwd, func.jacrev])
def test_the_tangents_of_a_second_derivative_can_be_differentiated(third):
    at = torch.tensor([0.3, 1.1, -0.4], dtype=torch.float64)

    def moved_only_in_tangents(function):
        inner = lambda u: lambda x: func.jvp(scalar(function), (x,), (u * x,))[1]  # noqa: E731
        return third(lambda u: func.jvp(inner(u), (at,), (u,))[1])(at)

    assert_close(moved_only_in_tangents(as_loglik), moved_only_in_tangents(in_pytorch))


@pytest.mark.parametrize("case", ONCE.values(), ids=ONCE)
def test_a_second_derivative_that_is_not_offered_raises_and_a_first_never_does(case):
    function, inputs = prepared(case)

    def whole(x):
        return function(*(each * x for each in inputs)).sum()

    at = torch.ones(1, dtype=torch.float64)
    for hessian in HESSIANS.values():
        with pytest.raises(NotImplementedError, match=NOT_OFFERED):
            hessian(lambda x: whole(x[0]))(at)

    at = leaf(1)
    (slope,) = torch.autograd.grad(whole(at), at, create_graph=True)
    assert slope.item() == pytest.approx((whole(at + 1e-6) - whole(at - 1e-6)).item() / 2e-6)
    _, by_two_passes = functional.jvp(whole, at, at, create_graph=True)
    for other in (by_two_passes, *(each(whole)(at) for each in (func.grad, func.jacfwd))):
        assert_close(other, slope)
        with pytest.raises(NotImplementedError, match=NOT_OFFERED):
            (other + at).backward()


def priors(x, log_density):
    """Each sample and parameter depends on `x`, and the gamma's shape is exactly 1 at x[1] = 0."""
    shares, positive = x[:3].softmax(0), x.exp()
    normal = log_density("normal", x[:3], mu=x[3], sigma=positive[0])
    gamma = log_density("gamma", positive[2:], alpha=positive[1], beta=positive[0])
    return normal.sum() * gamma.sum() + log_density("dirichlet", shares, alpha=positive[1:])


def our_prior(x, client=None):
    return priors(x, partial(probserve.torch.pdf, is_log=True, client=client))


def pytorchs_prior(x):
    def log_density(name, x, mu=None, sigma=None, alpha=None, beta=None):
        if name == "normal":
            return torch.distributions.Normal(mu, sigma, validate_args=False).log_prob(x)
        shared = (alpha - 1) * x.log() - alpha.lgamma()
        if name == "gamma":
            return shared + alpha * beta.log() - beta * x
        return shared.sum() + alpha.sum().lgamma()

    return priors(x, log_density)


POINT = torch.tensor([0.3, 0, -0.4, 0.7], dtype=torch.float64)


@pytest.mark.parametrize("hessian", HESSIANS.values(), ids=HESSIANS)
def test_a_hessian_in_the_sample_and_parameters(service, hessian):
    got = hessian(partial(our_prior, client=service))(POINT)
    assert_close(got, func.hessian(pytorchs_prior)(POINT))


def test_that_hessian_compiled_and_mapped(compiled):
    points = torch.stack([POINT, -POINT])
    wanted = func.vmap(func.hessian(pytorchs_prior))(points)
    assert_close(func.vmap(func.hessian(our_prior))(points), wanted)
    assert_close(compiled(func.hessian(our_prior))(POINT), wanted[0])


def test_a_hessian_vector_product_of_many_components_forms_no_matrix():
    count = 100_000
    alpha, shares = torch.linspace(1, 3, count).double(), torch.ones(count).double() / count
    _, product = functional.vhp(
        lambda a: probserve.torch.pdf("dirichlet", shares, alpha=a, is_log=True), alpha, alpha
    )
    trigamma = partial(scipy.special.polygamma, 1)
    wanted = alpha.sum() * trigamma(alpha.sum().item()) - alpha * torch.tensor(
        trigamma(alpha.numpy())
    )
    assert_close(product, wanted)


@pytest.mark.parametrize("case", MAPPED.values(), ids=MAPPED)
def test_vmap_over_any_of_the_inputs(case):
    def value(arrays):
        return getattr(probserve.torch, case.function)(case.subject, **arrays, **case.options)

    def everything(arrays):
        def total(moving):
            return scalar(value)(arrays | moving)

        moving = {name: arrays[name] for name in case.moving}
        slopes = func.grad(total)
        has_hessian = case.function in ("loglik", "pdf")
        return (
            value(arrays),
            func.jvp(total, (moving,), (moving,))[1],
            func.jvp(slopes, (moving,), (moving,)) if has_hessian else slopes(moving),
        )

    for names, members in case.batches():
        members = [{name: torch.tensor(a) for name, a in each.items()} for each in members]
        batch = members[0] | {n: torch.stack([each[n] for each in members], -1) for n in names}
        axes = {name: -1 if name in names else None for name in batch}
        mapped = func.vmap(everything, (axes,))(batch)
        for position, member in enumerate(members):
            assert_close(picked(mapped, position), everything(member))


def picked(tree, position):
    if isinstance(tree, dict):
        return {name: picked(each, position) for name, each in tree.items()}
    return (
        tuple(picked(each, position) for each in tree)
        if isinstance(tree, tuple)
        else tree[position]
    )


def test_nested_vmaps_and_a_backward_pass_through_them(service):
    samples, alphas, beta = leaf([[1, 2], [3, 4], [5, 6]]), leaf([1, 2, 3, 4]), leaf(2)

    def density(sample, alpha):
        return probserve.torch.pdf("gamma", sample, alpha=alpha, beta=beta, client=service)

    mapped = func.vmap(func.vmap(density, (None, 0)), (0, None))(samples, alphas)
    plain = density(samples[:, None], alphas[None])
    assert_close(mapped, plain)
    inputs = samples, alphas, beta
    assert_close(*(torch.autograd.grad(each.sin().sum(), inputs) for each in (mapped, plain)))


@pytest.mark.parametrize("function", [as_loglik, as_pdf])
@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")  # linearize's own
def test_transforms_of_transforms(function):
    points = torch.tensor([[0.3, 1.1, -0.4], [0, 0.5, 1]], dtype=torch.float64)
    for transform in (
        lambda f: func.vmap(func.hessian(f))(points),
        lambda f: func.hessian(scalar(func.vmap(f)))(points),
        lambda f: functional.hvp(scalar(func.vmap(f)), points, points),
        lambda f: func.linearize(f, points[0])[1](points[1]),
    ):
        assert_close(transform(scalar(function)), transform(scalar(in_pytorch)))


def test_how_many_calls_it_takes(calls):
    def count(work):
        calls.clear()
        work()
        return len(calls)

    def loglik(lam):
        return probserve.torch.loglik("poisson", COUNTS, lam=lam).sum()

    def pdf(lam):
        return probserve.torch.pdf("poisson", COUNTS, lam=lam, is_log=True).sum()

    assert count(lambda: loglik(leaf([1, 2])).backward()) == 1
    assert count(lambda: loglik(leaf(1)).backward()) == 2
    assert count(lambda: pdf(leaf([1, 2])).backward()) == 2
    assert count(lambda: func.vmap(func.grad(loglik))(torch.ones(50, 2))) == 1
    assert count(lambda: func.vmap(func.grad(pdf))(torch.ones(50, 2))) == 2
    assert count(lambda: func.hessian(loglik)(torch.ones(2))) == 2


def test_the_number_of_groups_comes_from_the_index_where_it_can_be_read():
    def loglik(lam, groups):
        return probserve.torch.loglik("poisson", [1, 2, 3], lam=lam, groups=groups)

    groups = torch.tensor([0, 2, 2])
    for index in (groups, groups.numpy(), [0, 2, 2]):
        assert func.jacrev(lambda lam, index=index: loglik(lam, index))(leaf(1)).tolist() == [
            0,
            0,
            3,
        ]
    with pytest.raises(probserve.InvalidInput, match="Give num_groups"):
        func.vmap(loglik, (None, 0))(leaf(1), torch.stack([groups, groups]))


# torch.compile


@pytest.fixture
def compiled():
    yield lambda function, **options: torch.compile(function, fullgraph=True, **options)
    torch.compiler.reset()


def with_gradients(function, inputs):
    value = function(*inputs)
    return value, torch.autograd.grad(value.sin().sum(), inputs)


@pytest.mark.parametrize("case", MAPPED.values(), ids=MAPPED)
def test_compiling(compiled, case):
    function, inputs = prepared(case)
    graph = compiled(function, backend="aot_eager", dynamic=True)
    assert_close(with_gradients(graph, inputs), with_gradients(function, inputs))


def test_inductor(compiled, service):
    counts, scale = service.keep(COUNTS) if service else COUNTS.numpy(), np.array([[1.0, 2, 3]])

    def loss(x):
        given = {"mu": x[:2].exp(), "alpha": x[2].exp(), "exposure": scale, "client": service}
        name = "generalized_negative_binomial"
        return (
            probserve.torch.loglik(name, counts, **given).sum()
            + probserve.torch.pdf(name, counts, **given).T.sum()
            + probserve.torch.cdf("normal", [x[0], 2], mu=[0, 1], sigma=x[1], client=service).sum()
            + probserve.torch.elementwise("hypot", x, 2, client=service).sum()
        )

    inputs = (leaf([0.3, 1.1, -0.4]),)
    assert_close(with_gradients(compiled(loss), inputs), with_gradients(loss, inputs))


@pytest.mark.parametrize(
    "transform",
    [
        func.grad,
        func.jacfwd,
        func.hessian,
        lambda f: lambda x: func.vmap(func.grad(f))(x.expand(4, 3)),
    ],
    ids=["grad", "jacfwd", "hessian", "vmap(grad)"],
)
@pytest.mark.parametrize("function", [as_loglik, as_pdf])
def test_compiling_a_transform(compiled, function, transform):
    at = leaf([0.3, 1.1, -0.4])
    graph = compiled(transform(scalar(function)), backend="aot_eager")
    assert_close(graph(at), transform(scalar(in_pytorch))(at))


def test_a_compiled_gradient_raises_only_if_it_is_differentiated(compiled):
    gradient = func.grad(lambda lam: probserve.torch.cdf("exponential", 1, lam=lam))
    slope = compiled(gradient, backend="aot_eager")(leaf(2))
    assert slope.item() == pytest.approx(np.exp(-2))
    with pytest.raises(NotImplementedError, match=NOT_OFFERED):
        slope.backward()


def test_one_graph_serves_other_sizes_and_numbers(compiled):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    def density(sample, sigma):
        return probserve.torch.pdf("normal", sample, mu=0, sigma=sigma)

    graph = compiled(density, backend=backend, dynamic=True)
    for size in range(2, 6):
        sample = torch.linspace(0, 1, size)
        assert_close(graph(sample, size / 3), density(sample, size / 3))
    assert len(graphs) == 1


def test_numbers_that_change_between_calls_of_a_compiled_function(compiled):
    def loglik(lam, other, count):
        given = {"lam": lam, "weights": [other, 1], "groups": [0, 1], "num_groups": count}
        return probserve.torch.loglik("poisson", [1, 2], **given)

    graph = compiled(loglik, backend="aot_eager")
    for arguments in ((leaf(1), 0.1, 2), (leaf(1), 0.7, 3)):
        assert_close(graph(*arguments), loglik(*arguments))


def test_a_compiled_function_follows_its_client_and_kept_tensor(compiled, server, blocking_client):
    def loglik(lam, sample, blocking_client):
        return probserve.torch.loglik("exponential", sample, lam=lam, client=blocking_client)

    graph = compiled(loglik, backend="aot_eager")
    for total in (1, 2, 3):
        assert graph(leaf(1), blocking_client.keep([total]), blocking_client).item() == -total
        gc.collect()
    kept = blocking_client.keep([4])
    assert graph(leaf(1), kept, blocking_client).item() == -4
    with probserve.Client(f"{server.base_url}/absent") as other, pytest.raises(probserve.Error):
        graph(leaf(1), kept, other)


def test_a_compiled_backward_pass_says_that_its_kept_tensor_is_gone(compiled, blocking_client):
    def density(lam, sample):
        return probserve.torch.pdf("poisson", sample, lam=lam, client=blocking_client)

    value = compiled(density, backend="aot_eager")(leaf(1), blocking_client.keep(2))
    torch.compiler.reset()
    gc.collect()
    density(leaf(1), blocking_client.keep(5))  # which may well get the same address
    with pytest.raises(probserve.Error, match="no longer exists"):
        value.backward()


def test_what_a_graph_cannot_hold_runs_outside_it(compiled):
    sample = pd.Series([1, 2, None], dtype="Int64")
    graph = torch.compile(
        lambda lam: probserve.torch.loglik("poisson", sample, lam=lam), backend="aot_eager"
    )
    assert torch.autograd.grad(graph(lam := leaf(1)), lam)[0].item() == 1


def test_a_bad_value_in_a_compiled_graph_is_invalid_input(compiled):
    graph = compiled(lambda lam: probserve.torch.pdf("poisson", 1, lam=lam), backend="aot_eager")
    with pytest.raises(probserve.InvalidInput, match=r"lam\[1\]"):
        graph(leaf([1, -1]))


COMPILERS = ["eager", "aot_eager", "inductor"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_numpys_arrays_may_be_refilled_before_a_compiled_backward_pass(compiled, compiler):
    counts, scale = np.array([1.0, 5, 2]), np.array([1.0, 2, 3])
    groups, alpha = np.array([0, 1, 1]), np.array([0.5, 2])

    def loss(mu, argument):
        name = "generalized_negative_binomial"
        given = {"mu": mu, "alpha": alpha, "exposure": scale, "groups": groups}
        return (
            probserve.torch.pdf(name, argument, **given).sum()
            + probserve.torch.cdf(name, counts, **given).sum()
            + probserve.torch.sf("normal", [counts[1:], (mu[0], scale[2])], mu=mu[1], sigma=2).sum()
            + probserve.torch.loglik(name, counts * 2, weights=scale, **given).sum()
            + probserve.torch.loglik("poisson", [counts, counts], lam=mu[0]).sum()
            + probserve.torch.elementwise("power", alpha, mu).sum()
        )

    mu, argument = leaf([2, 3]), counts + 1
    expected, total = loss(mu, argument), compiled(loss, backend=compiler)(mu, argument)
    for array in (counts, scale, groups, alpha, argument):
        array[:] = 1
    assert_close(total, expected)
    assert_close(*(torch.autograd.grad(each, mu) for each in (total, expected)))


@pytest.mark.parametrize(
    "holder", [pd.Series, lambda values: np.ma.array(values), lambda v: np.array(v[::-1])[::-1]]
)
def test_an_input_that_breaks_the_graph_may_be_refilled_too(compiled, holder):
    sample, exposure, lam = holder([1.0, 5.0]), np.array([1.0, 2.0]), leaf(2)

    def total(lam):
        return probserve.torch.pdf("poisson", sample, lam=lam, exposure=exposure, is_log=True).sum()

    value = torch.compile(total, backend="aot_eager")(lam)
    sample[:] = exposure[:] = 70
    assert torch.autograd.grad(value, lam)[0].item() == pytest.approx(6 / 2 - 3)


# Tangents and gradients that meet a finished graph


class Model(torch.nn.Module):
    """Only a part of its derivative goes through probserve, so a lost part is a wrong number."""

    def __init__(self):
        super().__init__()
        self.register_buffer("sample", torch.tensor([1, 9]))
        self.sigma = torch.nn.Parameter(torch.tensor(2.0, dtype=torch.float64), False)

    def forward(self, mu):
        given = {"mu": mu, "sigma": self.sigma, "is_log": True}
        return probserve.torch.pdf("normal", self.sample, **given).sum() + mu


AT, SLOPE = torch.tensor(3.0, dtype=torch.float64), 2
GRAPHS = {
    "export": lambda model: torch.export.export(model, (AT,)).module(),
    "strict export": lambda model: torch.export.export(model, (AT,), strict=True).module(),
    "make_fx": lambda model: make_fx(model)(AT),
}


def by_dual_tensors(function):
    def slope(at):
        with forward_ad.dual_level():
            result = function(forward_ad.make_dual(at, torch.ones_like(at)))
            return forward_ad.unpack_dual(result).tangent

    return slope


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("derivative", [by_dual_tensors, func.jacfwd])
def test_tangents_inside_a_compiled_function(compiled, derivative, compiler):
    assert compiled(derivative(Model()), backend=compiler)(AT).item() == pytest.approx(SLOPE)


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_a_compiled_graph_refuses_the_tangents_that_it_would_drop(compiled, compiler):
    graph = compiled(Model(), backend=compiler)
    for _ in range(2):  # while it is compiled, and afterwards
        with pytest.raises(NotImplementedError, match="cannot carry tangents"):
            by_dual_tensors(graph)(AT)
        assert_close(graph(AT), Model()(AT))


@pytest.mark.parametrize("trace", GRAPHS.values(), ids=GRAPHS)
def test_an_exported_graph_gives_values_and_refuses_derivatives(trace):
    graph = trace(Model().requires_grad_())
    assert_close(graph(AT + 1), Model()(AT + 1))
    with pytest.raises(NotImplementedError, match="no backward pass"):
        graph(AT.clone().requires_grad_()).backward()
    graph = trace(Model())
    for derivative in (by_dual_tensors, func.jacfwd):
        with pytest.raises(NotImplementedError, match="cannot carry tangents"):
            derivative(graph)(AT)


# CUDA tensors, on a stand-in for a card


@pytest.fixture
def to_card(monkeypatch):
    """Once it is called, tensors claim to be on a card, and the library has one."""

    def move():
        cupy = autograd_card.Cupy()
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr("probserve.backends.gpu.dispatch.state.self_test", lambda _: None)
        engine = Engine(Devices(NativeBackend(2), backends.started_gpu(cupy)))
        monkeypatch.setattr(library, "default_engine", lambda: engine)
        autograd_card.pretend_cuda(monkeypatch, cupy.torchs_stream)
        return cupy

    return move


@pytest.mark.parametrize("name", ["loglik, shared", "log density, groups", "elementwise"])
def test_cuda_tensors_stay_on_their_card_and_stream(to_card, monkeypatch, name):
    function, inputs = prepared(MAPPED[name])
    twice = func.jacfwd if name == "elementwise" else func.hessian

    def work():
        batch = torch.stack([inputs[0], inputs[0] * 0.9])
        mapped = func.vmap(func.grad(scalar(function)), (0, None))(batch, inputs[1])
        return with_gradients(function, inputs), mapped, twice(scalar(function), (0, 1))(*inputs)

    expected, cupy = work(), to_card()
    runtime, streams = cupy.cuda.runtime, []
    for stream in runtime.streams.values():
        monkeypatch.setattr(stream, "enqueue", lambda job, s=stream: streams.append(s) or job())
    downloads, get = [], cupy.ndarray.get
    monkeypatch.setattr(
        cupy.ndarray, "get", lambda array: downloads.append(array.dtype) or get(array)
    )
    assert_close(work(), expected)
    assert runtime.launched
    assert set(streams) == {cupy.torchs_stream}
    assert set(downloads) <= {np.dtype(np.int64)}  # only groups are read on the host
    assert all(each.data_ptr() in cupy.imported for each in inputs if each.ndim)


def test_cuda_tensors_go_through_the_host_for_a_client_or_an_old_or_absent_cupy(
    to_card, monkeypatch, blocking_client
):
    case = MAPPED["log density"]
    expected, cupy = with_gradients(*prepared(case)), to_card()
    assert_close(with_gradients(*prepared(case, blocking_client)), expected)
    monkeypatch.setattr(cupy, "__version__", "13.6.0")
    monkeypatch.delattr(cupy.cuda.Stream, "from_external")
    assert_close(with_gradients(*prepared(case)), expected)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_close(with_gradients(*prepared(case)), expected)
    assert not cupy.imported


def test_bfloat16_on_a_card(to_card):
    cupy, lhs = to_card(), leaf([2, 3], torch.bfloat16)
    probserve.torch.elementwise("power", lhs, 2).sum().backward()
    assert (lhs.grad.dtype, lhs.grad.tolist(), bool(cupy.imported)) == (lhs.dtype, [4, 6], True)
    thirds = torch.full((3,), 1 / 3, dtype=torch.bfloat16)
    assert probserve.torch.pdf("dirichlet", thirds, alpha=[1, 1, 1]).item() == pytest.approx(2)


# Inputs and edges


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


def test_a_tangent_that_cannot_be_followed_is_refused():
    def by_exposure(exposure):
        return probserve.torch.pdf("poisson", [1], lam=leaf(1), exposure=exposure)

    one = torch.ones(())
    with pytest.raises(probserve.InvalidInput, match="exposure"):
        func.jvp(by_exposure, (one,), (one,))
    with forward_ad.dual_level(), pytest.raises(probserve.InvalidInput, match="exposure"):
        by_exposure(forward_ad.make_dual(one, one))
    with pytest.raises(probserve.InvalidInput, match="exposure"):
        func.vmap(by_exposure)(leaf([1, 2])).sum().backward()


@pytest.mark.parametrize("name", ["grad_output", "include_hessian", "wrt"])
def test_the_librarys_own_ways_to_ask_for_derivatives_are_refused(name):
    with pytest.raises(probserve.InvalidInput, match=f"does not take '{name}'"):
        probserve.torch.loglik("poisson", [1], lam=leaf(1), **{name: True})


@pytest.mark.parametrize("hessian", HESSIANS.values(), ids=HESSIANS)
def test_missing_and_impossible_observations_in_a_hessian(hessian):
    sample, at = [3, -1, np.nan], torch.full((3,), 2.0, dtype=torch.float64)

    def density(lam):
        return probserve.torch.pdf("poisson", sample, lam=lam, is_log=True)

    def loglik(lam):
        return probserve.torch.loglik("poisson", sample, lam=lam[0])

    for function in (lambda lam: density(lam)[:2].sum(), loglik):
        assert hessian(function)(at).tolist() == [[-0.75, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert hessian(lambda lam: density(lam).sum())(at)[2, 2].isnan()


def test_a_bad_group_is_named_under_vmap():
    def density(groups):
        return probserve.torch.pdf("poisson", [1, 2], lam=leaf([1, 2]), groups=groups)

    with pytest.raises(probserve.InvalidInput, match=r"groups\[1\]"):
        func.vmap(density)(torch.tensor([[0, 2], [0, 1]]))


def test_a_flat_sample_beside_as_many_parameters_warns_at_the_callers_line(service):
    with pytest.warns(UserWarning, match="sample and the parameters") as caught:
        probserve.torch.loglik("poisson", [1, 2], lam=leaf([1, 2]), client=service).sum().backward()
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("readings", READINGS.values(), ids=READINGS)
def test_shapes_with_two_readings(readings):
    readings.check(probserve.torch, torch.tensor)


@pytest.mark.parametrize("compiler", [None, "eager", "aot_eager"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_two_readings_warn_once_in_a_training_loop(compiled, compiler, dynamic):
    def loss(sample, mu):
        return probserve.torch.pdf("normal", sample, mu=mu, sigma=1).sum()

    function = compiled(loss, backend=compiler, dynamic=dynamic) if compiler else loss
    for columns, count in ((3, 0), (4, 1)):
        with warnings_of_two_readings() as caught:
            for _ in range(3):
                function(torch.ones(4, columns), leaf([1, 2, 3, 4])).backward()
        assert len(caught) == count


def test_vmaps_axes_have_one_reading():
    def density(sample, mu):
        return probserve.torch.pdf("normal", sample, mu=mu, sigma=1)

    with warnings_of_two_readings() as caught:
        func.vmap(func.jacrev(density, 1))(torch.ones(4, 4), torch.ones(4))
        func.vmap(density, (0, None))(torch.ones(4, 4), torch.ones(4))
    assert not caught


def test_an_id_stands_for_its_tensor(blocking_client):
    sample = np.array([[1, 2, 3], [4, 5, 6]], np.float32)
    ref = {"ref": blocking_client.pdf("poisson", sample, lam=1, keep=["sample"]).refs["sample"]}

    def total(sample):
        given = {"beta": torch.tensor(2.0), "is_log": True, "client": blocking_client}
        return lambda alpha: probserve.torch.pdf("gamma", sample, alpha=alpha, **given).sum()

    for transform in (func.grad, func.hessian, func.vmap):
        assert_close(*(transform(total(each))(torch.tensor([1.0, 2])) for each in (ref, sample)))
    assert (
        probserve.torch.elementwise("add", ref, 1.0, client=blocking_client).dtype == torch.float64
    )
    with pytest.raises(probserve.UnknownRef):
        total({"ref": "0" * len(ref["ref"])})(leaf(1))


@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        (torch.tensor([7], dtype=torch.int32), 2),
        (torch.tensor([7], dtype=torch.float16), 2.0),
        (torch.tensor([7], dtype=torch.bfloat16), torch.tensor(2, dtype=torch.bfloat16)),
        (torch.tensor([7.0]), [2]),
        (torch.tensor([7.0]), np.float64(2)),
        (torch.tensor([True]), True),
        (torch.tensor([7, 7]), np.ma.array([2, 2], mask=[0, 1])),
        (torch.empty(0, 2), 2),
        (7, 2.0),
    ],
)
def test_a_result_is_the_librarys_in_dtype_too(service, lhs, rhs):
    got = probserve.torch.elementwise("div", lhs, rhs, client=service)
    assert_close(got, torch.tensor(probserve.elementwise("div", lhs, rhs).result), equal_nan=True)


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
        assert_close(slope, 1 / rows)
    assert (service or probserve).loglik("dirichlet", rows, alpha=alpha).outside_support == 0


def test_a_tensor_that_numpy_cannot_hold_is_refused_with_a_remedy():
    with pytest.raises(probserve.InvalidInput, match=r"sparse_coo.*to_dense"):
        probserve.pdf("poisson", torch.eye(2).to_sparse(), lam=1)


def test_tensors_are_inputs_like_any_other(service):
    tensor = leaf([[1, 2, 3], [4, 5, 6]], torch.float32).T[::2]
    result = (service or probserve).elementwise("mul", tensor, 2)
    assert (result.result.tolist(), result.dtype) == ([[2, 8], [6, 12]], "float32")


def test_the_manuals_snippets(server, tmp_path):
    pages.follow_blocks_tested_by(__file__, tmp_path, server.port)
