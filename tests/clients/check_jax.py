"""probserve.jax. Needs JAX and NumPyro."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
import scipy.stats
from jax.scipy import stats
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from numpyro.diagnostics import effective_sample_size
from numpyro.distributions import ImproperUniform, constraints
from numpyro.infer import MCMC, NUTS, init_to_value

import probserve
import probserve.jax
from probserve.distributions import DISTRIBUTIONS
from probserve.operators import OPERATORS
from tests.clients.autograd_cases import MAPPED, ONCE, WITH_TAILS, layouts, operator
from tests.clients.autograd_readings import READINGS, warnings_of_two_readings
from tests.docs import pages

NOT_OFFERED = "cannot differentiate its gradients"
pytestmark = pytest.mark.one_case  # each is traced and compiled afresh


@pytest.fixture(autouse=True)
def x64(request):
    jax.config.update("jax_enable_x64", getattr(request, "param", True))


in_both_widths = pytest.mark.parametrize("x64", [True, False], ids=["x64", "x32"], indirect=True)
with_and_without_jit = pytest.mark.parametrize("jit", [lambda f: f, jax.jit], ids=["eager", "jit"])


def prepared(case, client=None):
    return case.on(probserve.jax, client), tuple(map(jnp.asarray, case.moving.values()))


def assert_close(got, want):
    tolerance = 1e-10 if jax.config.jax_enable_x64 else 1e-4
    jax.tree.map(lambda a, b: assert_allclose(a, b, tolerance, tolerance, strict=True), got, want)


def check(case, client=None, order=1):
    function, inputs = prepared(case, client)
    assert_close(function(*inputs), jnp.asarray(case.expected()))
    step = None if jax.config.jax_enable_x64 else 1e-3  # a shorter one measures float32's rounding
    check_grads(function, inputs, order, eps=step)


def scalar(function):
    """Not linear in the results, so that their cotangents depend on the inputs too."""
    return lambda *inputs: jnp.sin(function(*inputs)).sum()


# Derivatives against finite differences, forward and reverse


@in_both_widths
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_densities(name):
    check_support = name != "dirichlet"  # the steps are long enough to leave the simplex
    for is_log in (False, True):
        for case in layouts("pdf", name, is_log=is_log, check_support=check_support).values():
            check(case.moving_sample())


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_log_densities_and_likelihoods_twice(name):
    for case in layouts("pdf", name, is_log=True).values():
        # The steps are long enough to leave the simplex.
        check(case if name == "dirichlet" else case.moving_sample(), order=2)
    for case in layouts("loglik", name).values():
        check(case, order=2)


@in_both_widths
@pytest.mark.parametrize("function", ["cdf", "sf"])
@pytest.mark.parametrize("name", WITH_TAILS)
def test_tails(name, function):
    for is_log in (False, True):
        cases = layouts(function, name, is_log=is_log)
        check(cases["rows"].moving_sample())
        check(cases["groups"].moving_sample())


@in_both_widths
@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name):
    check(operator(name))


@pytest.mark.parametrize("case", MAPPED.values(), ids=MAPPED)
def test_through_a_client(blocking_client, case):
    check(case, blocking_client, order=2 if case.function in ("pdf", "loglik") else 1)


# Transforms


HESSIANS = {
    "hessian": jax.hessian,
    "jacrev(jacrev)": lambda f: jax.jacrev(jax.jacrev(f)),
    "jacrev(jacfwd)": lambda f: jax.jacrev(jax.jacfwd(f)),
    "jacfwd(jacfwd)": lambda f: jax.jacfwd(jax.jacfwd(f)),
    "hessian(jit)": lambda f: jax.hessian(jax.jit(f)),
    "jit(hessian)": lambda f: jax.jit(jax.hessian(f)),
    "hessian(checkpoint)": lambda f: jax.hessian(jax.checkpoint(f)),
}
WAITS = np.array([[0.5, 3, 7], [1, 1.5, 4]], np.float32)


def in_jax(x):
    return stats.gamma.logpdf(WAITS, jnp.exp(x[:2, None]), scale=jnp.exp(-x[2])).sum(-1)


def as_loglik(x):
    return probserve.jax.loglik("gamma", WAITS, alpha=jnp.exp(x[:2]), beta=jnp.exp(x[2]))


def as_pdf(x):
    given = {"alpha": jnp.exp(x[:2]), "beta": jnp.exp(x[2]), "is_log": True}
    return probserve.jax.pdf("gamma", jnp.asarray(WAITS), **given).sum(-1)


@in_both_widths
@pytest.mark.parametrize("function", [as_loglik, as_pdf])
def test_each_way_to_a_hessian_agrees_with_jaxs_own_density(function):
    at = jnp.array([0.3, 1.1, -0.4])
    expected = jax.jit(jax.hessian(scalar(in_jax)))(at)
    for hessian in HESSIANS.values():
        assert_close(hessian(scalar(function))(at), expected)


@pytest.mark.parametrize("hessian", HESSIANS.values(), ids=HESSIANS)
def test_a_derivative_that_is_not_offered_raises(hessian):
    for third in (jax.jacfwd, jax.jacrev):
        with pytest.raises(NotImplementedError, match=NOT_OFFERED):
            third(hessian(scalar(as_loglik)))(jnp.ones(3))
    for case in ONCE.values():
        function, inputs = prepared(case)
        with pytest.raises(NotImplementedError, match=NOT_OFFERED):
            hessian(lambda x, f=function, at=inputs: f(*(each * x for each in at)).sum())(1.0)


def priors(x, normal, gamma, dirichlet):
    """Each sample and parameter depends on `x`."""
    positive = jnp.exp(x)
    product = normal(x[:3], x[3], positive[0]).sum() * gamma(positive[2:], *positive[:2]).sum()
    return product + dirichlet(jax.nn.softmax(x[:3]), positive[1:])


def our_prior(x, client=None):
    pdf = partial(probserve.jax.pdf, is_log=True, client=client)
    return priors(
        x,
        lambda x, mu, sigma: pdf("normal", x, mu=mu, sigma=sigma),
        lambda x, alpha, beta: pdf("gamma", x, alpha=alpha, beta=beta),
        lambda x, alpha: pdf("dirichlet", x, alpha=alpha),
    )


def jaxs_prior(x):
    def gamma(x, alpha, beta):
        return stats.gamma.logpdf(x, alpha, scale=1 / beta)

    return priors(x, stats.norm.logpdf, gamma, stats.dirichlet.logpdf)


def test_a_hessian_in_the_sample_and_parameters(service):
    points = jnp.array([[0.3, 1.1, -0.4, 0.7], [-1, 0.2, 0.5, 0.1]])
    wanted = jax.jit(jax.vmap(jax.hessian(jaxs_prior)))(points)
    for way in ("hessian", "jacrev(jacrev)", "jacfwd(jacfwd)"):
        ours = HESSIANS[way](partial(our_prior, client=service))
        assert_close(jax.jit(jax.vmap(ours))(points), wanted)


@with_and_without_jit
@pytest.mark.parametrize("name", ["sample", "weights", "exposure"])
def test_a_gradient_that_cannot_be_had_is_refused(name, jit):
    def loglik(x):
        return probserve.jax.loglik("poisson", **{"sample": [1, 2], "lam": 1, name: x})

    for derivative in (jax.grad, jax.jacfwd):
        with pytest.raises(probserve.InvalidInput, match=f"no gradient for {name}"):
            jit(derivative(loglik))(jnp.ones(2))


@pytest.mark.parametrize("case", MAPPED.values(), ids=MAPPED)
def test_vmap_over_any_of_the_inputs(case):
    def value(arrays):
        return getattr(probserve.jax, case.function)(case.subject, **arrays, **case.options)

    def everything(arrays):
        def total(moving):
            return scalar(value)(arrays | moving)

        moving, slopes = {name: arrays[name] for name in case.moving}, jax.grad(total)
        has_hessian = case.function in ("loglik", "pdf")
        return (
            value(arrays),
            jax.jvp(total, (moving,), (moving,))[1],
            jax.jvp(slopes, (moving,), (moving,)) if has_hessian else slopes(moving),
        )

    each_alone = jax.jit(everything)
    for names, members in case.batches():
        batch = members[0] | {n: np.stack([each[n] for each in members], -1) for n in names}
        axes = {name: -1 if name in names else None for name in batch}
        mapped = jax.vmap(everything, (axes,))(jax.tree.map(jnp.asarray, batch))
        assert_close(mapped, jax.tree.map(lambda *each: np.stack(each), *map(each_alone, members)))


@with_and_without_jit
def test_nested_vmaps_and_a_gradient_through_them(service, jit):
    def density(sample, alpha, beta):
        return probserve.jax.pdf("gamma", sample, alpha=alpha, beta=beta, client=service)

    mapped = jax.vmap(jax.vmap(density, (None, 0, None)), (0, None, None))
    inputs = jnp.arange(1.0, 7).reshape(3, 2), jnp.arange(1.0, 5), jnp.asarray(2.0)
    forms = (mapped, lambda samples, alphas, beta: density(samples[:, None], alphas[None], beta))
    assert_close(*(jit(jax.value_and_grad(scalar(each), (0, 1, 2)))(*inputs) for each in forms))


def test_in_a_scan_with_a_kept_sample(blocking_client):
    kept = blocking_client.keep([0, 2, 3, 7])

    def climb(log_rate, _):
        def loglik(x):
            return probserve.jax.loglik("poisson", kept, lam=jnp.exp(x), client=blocking_client)

        return log_rate - jax.grad(loglik)(log_rate) / jax.hessian(loglik)(log_rate), None

    assert jnp.exp(jax.lax.scan(climb, 1.0, length=6)[0]) == pytest.approx(3)
    assert kept.ref


def test_a_hessian_for_each_member_of_a_batch():
    points = jnp.array([[0.3, 1.1, -0.4], [0, 0.5, 1]])
    hessians = (
        jax.jit(jax.vmap(jax.hessian(scalar(f))))(points) for f in (in_jax, as_pdf, as_loglik)
    )
    expected = next(hessians)
    for each in hessians:
        assert_close(each, expected)


def test_shard_map_is_refused_where_it_would_take_the_shards_to_be_alike():
    mesh = jax.make_mesh((1,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
    rows = jax.sharding.PartitionSpec("rows")

    def densities(**options):
        def density(sample):
            return probserve.jax.pdf("exponential", sample, lam=1, is_log=True)

        return jax.shard_map(density, mesh=mesh, in_specs=rows, out_specs=rows, **options)(
            jnp.ones(2)
        )

    assert densities(check_vma=False).tolist() == [-1, -1]
    with pytest.raises(NotImplementedError, match="check_vma"):
        densities()


# Inputs and edges


@with_and_without_jit
def test_a_result_that_is_not_used_adds_nothing(jit):
    def first(lam):
        loglik = probserve.jax.loglik("poisson", [[3], [3]], lam=lam)
        return loglik[0] + probserve.jax.pdf("poisson", 3, lam=lam, is_log=True)[0]

    assert jit(jax.grad(first))(jnp.array([1, np.nan])).tolist() == [4, 0]


@in_both_widths
@with_and_without_jit
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32])
def test_dtypes(dtype, jit):
    def density(lam, sample):
        return probserve.jax.pdf("poisson", sample, lam=lam, is_log=True).sum()

    # Under jit the sample is traced, and must stay as weak as Python's number.
    value, slope = jit(jax.value_and_grad(density))(jnp.array([2, 4], dtype), 1.0)
    assert value.dtype == (jnp.float32 if dtype is jnp.bfloat16 else dtype)
    assert (slope.dtype, slope.tolist()) == (dtype, [-0.5, -0.75])


@in_both_widths
def test_integers():
    def mixed(x):
        return x * probserve.jax.elementwise("div", jnp.array(7, jnp.int32), 2)

    assert jax.grad(mixed)(1.0) == 3
    if not jax.config.jax_enable_x64:
        with pytest.raises(probserve.InvalidInput, match="does not fit int32"):
            probserve.jax.elementwise("add", np.array(2**40), 1)


@pytest.mark.parametrize("x64", [False], indirect=True)
def test_numpys_arrays_keep_their_precision_without_x64():
    sample = np.array([1e9 + 1])
    slope = jax.grad(lambda mu: probserve.jax.loglik("normal", sample, mu=mu, sigma=1))(1e9)
    assert (slope.dtype, slope) == (jnp.float32, 1)


def test_gradients_reach_the_arrays_in_a_list():
    def total(first, second):
        return probserve.jax.pdf("poisson", 4, lam=[(first, 3), second], is_log=True).sum()

    first, second = jax.jit(jax.grad(total, (0, 1)))(2.0, jnp.array([4.0, 1]))
    assert (first, second.tolist()) == (1, [0, 3])
    with pytest.raises(probserve.InvalidInput, match="ragged"):
        total(2.0, jnp.ones(3))


def test_an_input_may_be_refilled_before_the_backward_pass():
    sample = np.array([1.0, 5.0])
    _, pull = jax.vjp(lambda lam: probserve.jax.pdf("poisson", sample, lam=lam, is_log=True), 2.0)
    sample[:] = 70
    assert pull(jnp.ones(2)) == (1,)


def test_the_number_of_groups_comes_from_the_index_where_it_can_be_read():
    def loglik(lam, groups):
        return probserve.jax.loglik("exponential", [1, 2, 3], lam=lam, groups=groups)

    groups = jnp.array([0, 2, 2])
    assert_array_equal(jax.jit(lambda lam: loglik(lam, groups))(1.0), [-1, 0, -5])
    with pytest.raises(probserve.InvalidInput, match="Give num_groups"):
        jax.jit(loglik)(1.0, groups)


def test_errors():
    def density(lam):
        return probserve.jax.pdf("poisson", [1, 2], lam=lam)

    with pytest.raises(probserve.InvalidInput, match="does not line up"):
        jax.jit(density)(jnp.ones(3))
    with pytest.raises(probserve.InvalidInput, match=r"lam\[1\]"):
        density(jnp.array([1.0, -1]))


def test_a_bad_group_is_named_though_only_a_tangent_is_computed():
    def density(lam):
        return probserve.jax.pdf("poisson", [1, 2], lam=lam, groups=[0, -1])

    with pytest.raises(jax.errors.JaxRuntimeError, match=r"groups\[1\] must be at least 0"):
        jax.jit(jax.jacfwd(density))(jnp.ones(2)).block_until_ready()


def test_a_flat_sample_beside_as_many_parameters_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match="sample and the parameters") as caught:
        jax.grad(scalar(lambda lam: probserve.jax.loglik("poisson", [1, 2], lam=lam)))(jnp.ones(2))
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("readings", READINGS.values(), ids=READINGS)
def test_shapes_with_two_readings(readings):
    readings.check(probserve.jax, jnp.asarray)


@with_and_without_jit
def test_two_readings_warn_once_and_not_for_vmaps_axes(jit):
    def total(sample, mu):
        return probserve.jax.pdf("normal", sample, mu=mu, sigma=1, is_log=True).sum()

    inputs = jnp.ones((4, 4)), jnp.ones(4)
    with warnings_of_two_readings() as caught:
        for axes in (0, (0, None)):
            jit(jax.vmap(jax.grad(total, 1), axes))(*inputs)
        assert not caught
        for transform in (jax.grad, jax.grad, jax.hessian):
            jit(transform(total, 1))(*inputs)
    assert [each.filename for each in caught] == [__file__]


# Traced parameters outside their domains


def outside(domain):
    ends = [domain.low] * (not domain.includes_low) + [domain.high] * (not domain.includes_high)
    return sorted({-np.inf, np.inf, domain.low - 1, domain.high + 1, *ends})


def assert_only_the_second_is_nan(function, good, bad, has_hessian):
    """The first axis of the result is over parameter sets, of which `bad` spoils the second."""
    every = tuple(range(len(good)))

    @jax.jit
    def everything(*inputs):
        transforms = [jax.jacfwd, jax.jacrev, *[jax.hessian] * has_hessian]
        return jax.tree.leaves(
            [function(*inputs), *(t(function, every)(*inputs) for t in transforms)]
        )

    expected = everything(*good)
    for inputs in bad:
        results = everything(*inputs)
        assert np.isnan(results[0][1]).all()
        for got, want in zip(results, expected, strict=True):
            assert_close(got[0], want[0])
            assert np.isnan(got[1]).reshape(*results[0][1].shape, -1).any(-1).all()


def spoiled(case, position):
    """For each way to leave its domain, the inputs with the last element of one parameter there."""
    inputs = [*case.moving.values()]
    for value in outside(DISTRIBUTIONS[case.subject].parameters[position].domain):
        array = inputs[position].copy()
        array.flat[-1] = value
        yield *inputs[:position], array, *inputs[position + 1 :]


def by_set(case):
    """With two values for each parameter."""
    moving = {n: a if a.ndim else np.stack([a, a]) for n, a in case.moving.items()}
    return replace(case, moving=moving)


@pytest.mark.parametrize(
    ("function", "name"),
    [(f, name) for f in ("pdf", "loglik") for name in DISTRIBUTIONS]
    + [(f, name) for f in ("cdf", "sf") for name in WITH_TAILS],
)
def test_a_traced_parameter_outside_its_domain_is_nan(function, name):
    options = {} if function == "loglik" else {"is_log": function != "sf"}
    cases = layouts(function, name, **options)
    for case in (by_set(cases["rows"]), by_set(cases["groups"])):
        bad = [each for position in range(len(case.moving)) for each in spoiled(case, position)]
        good, has_hessian = [*case.moving.values()], function in ("pdf", "loglik")
        assert_only_the_second_is_nan(case.on(probserve.jax), good, bad, has_hessian)


@with_and_without_jit
def test_each_transform_gives_nan_and_a_concrete_value_still_raises(service, jit):
    def loglik(alpha, beta=1.0):
        return probserve.jax.loglik("gamma", [0.5, 3], alpha=alpha, beta=beta, client=service)

    for function in (jax.jit(loglik), jax.grad(loglik), jax.hessian(loglik)):
        assert np.isnan(jit(function)(-1.0))
        mapped = jit(jax.vmap(function))(jnp.array([2, 0, np.inf]))
        assert_allclose(mapped, [function(2.0), np.nan, np.nan], rtol=1e-12)
    assert np.isnan(jax.jit(loglik)(-1))  # an integer
    assert np.isnan(jax.jit(lambda alpha: loglik([1, 2, alpha]))(-1.0)).tolist() == [0, 0, 1]
    refusals = (probserve.InvalidInput, jax.errors.JaxRuntimeError)
    for beta in (-1, jnp.array(-1.0), [jnp.array(-1.0)]):
        with pytest.raises(refusals, match=r"beta(\[0\])? must be finite and greater than 0"):
            jit(jax.grad(lambda alpha, beta=beta: loglik(alpha, beta).sum()))(2.0).item()


@pytest.mark.parametrize(
    ("dtype", "value"), [("float32", 1e-50), ("float32", 1e50), ("float16", 7e4)]
)
def test_a_traced_parameter_that_rounds_out_of_its_domain(dtype, value):
    def density(lam):
        return probserve.jax.pdf("exponential", 0, lam=lam, dtype=dtype)

    results, slopes = jax.vmap(jax.value_and_grad(density))(jnp.array([2, value]))
    assert_array_equal([results, slopes], [[2, np.nan], [1, np.nan]])


@pytest.mark.parametrize("function", ["pdf", "cdf", "loglik"])
@pytest.mark.parametrize("traced", [["low"], ["high"], ["low", "high"]], ids=str)
@pytest.mark.parametrize(
    "crossed",
    [
        {"low": [0, 3], "high": 3},
        {"low": 0, "high": [3, -1]},
        {"low": [0, 2.9999999999], "high": [3]},
    ],
    ids=["low", "high", "by rounding"],
)
def test_bounds_that_cross_spare_the_elements_that_share_one(service, function, traced, crossed):
    bounds = {name: np.array(each, float) for name, each in crossed.items()}
    apart = {name: np.full_like(each, each.flat[0]) for name, each in bounds.items()}
    options = {"dtype": "float32", "client": service} | (
        {"is_log": True} if function == "pdf" else {}
    )

    sample = [[1.0], [2.0]] if function == "loglik" else [1.0, 2.0]

    def results(bounds):
        def value(moving):
            given = bounds | moving | options
            return getattr(probserve.jax, function)("uniform", sample, **given)

        moving = {name: jnp.asarray(bounds[name]) for name in traced}
        transforms = [jax.jit, jax.jacfwd, jax.jacrev, *[jax.hessian] * (function != "cdf")]
        return jax.tree.leaves([each(value)(moving) for each in transforms])

    for got, want in zip(results(bounds), results(apart), strict=True):
        assert_allclose(got[0], want[0], rtol=1e-6, equal_nan=False)
        assert np.isnan(got[1]).any()


def test_bounds_that_cross_in_a_table_of_pairs_under_vmap():
    def density(low, high):
        return probserve.jax.pdf("uniform", 2.5, low=low, high=high, is_log=True)

    low, highs = jnp.array([0.0, 2]), jnp.array([[[3.0, 4, 6]], [[4, 1, 3]]])
    widths = np.where(highs > low[:, None], highs - low[:, None], np.nan)
    expected = np.where(highs < 2.5, -np.inf, 0) - np.log(widths)
    assert_allclose(jax.jit(jax.vmap(density, (None, 0)))(low, highs), expected, rtol=1e-12)
    slopes = jax.jit(jax.vmap(jax.grad(lambda *both: density(*both)[:, ::2].sum()), (None, 0)))
    assert_allclose(slopes(low, highs), (1 / widths)[..., ::2].sum(-1), rtol=1e-12)


@pytest.mark.exhaustive
def test_numpyro_samples_a_posterior_that_is_known():
    """The rate is not transformed, and is near 0, so many steps leave its domain."""
    waits, visited = np.array([0.5, 1.5]), []

    def model():
        rate = numpyro.sample("rate", ImproperUniform(constraints.real, (), ()))
        jax.debug.callback(visited.append, rate)
        numpyro.factor("waits", probserve.jax.loglik("exponential", waits, lam=rate))

    kernel = NUTS(model, init_strategy=init_to_value(values={"rate": 1.0}))
    chain = MCMC(kernel, num_warmup=300, num_samples=3000, progress_bar=False)
    chain.run(jax.random.key(0))
    rates = np.asarray(chain.get_samples()["rate"])
    assert min(visited) < 0 < rates.min()
    # Under a flat prior the posterior is gamma. Each share may be 4 standard errors off.
    shares = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    found = (rates[:, None] < scipy.stats.gamma(3, scale=1 / waits.sum()).ppf(shares)).mean(0)
    size = effective_sample_size(rates[None])
    assert size > 300
    assert_array_less(abs(found - shares), 4 * np.sqrt(shares * (1 - shares) / size))


def test_the_manuals_snippets(server, tmp_path):
    pages.follow_blocks_tested_by(__file__, tmp_path, server.port)
