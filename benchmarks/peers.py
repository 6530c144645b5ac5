"""Each log density as SciPy, PyTorch and JAX offer it. Parameters are shaped to broadcast."""

from collections.abc import Callable
from typing import Any

import jax
import jax.scipy.stats
import numpy as np
import scipy.stats
import torch
import torch.distributions as td

from benchmarks import workloads
from probserve import machine

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(machine.usable_cpus())
td.Distribution.set_default_validate_args(False)

LogDensity = Callable[..., Any]


def _through(stats: Any) -> dict[str, LogDensity]:
    return {
        "uniform": lambda x, low, high: stats.uniform.logpdf(x, low, high - low),
        "normal": stats.norm.logpdf,
        "gamma": lambda x, alpha, beta: stats.gamma.logpdf(x, alpha, scale=1 / beta),
        "exponential": lambda x, lam: stats.expon.logpdf(x, scale=1 / lam),
        "poisson": stats.poisson.logpmf,
        "negative_binomial": stats.nbinom.logpmf,
        "generalized_negative_binomial": lambda x, mu, alpha: stats.nbinom.logpmf(
            x, 1 / alpha, 1 / (1 + mu * alpha)
        ),
    }


def _written_out(module: Any) -> dict[str, LogDensity]:
    """For a library that lacks them. These check no support, and fail at xi = 0."""

    def pareto(x: Any, low: Any, sigma: Any, xi: Any) -> Any:
        return -module.log(sigma) - (1 + 1 / xi) * module.log1p(xi / sigma * (x - low))

    def extreme_value(x: Any, mu: Any, sigma: Any, xi: Any) -> Any:
        y = module.log1p(xi / sigma * (x - mu)) * (1 / xi)
        return -module.log(sigma) - (1 + xi) * y - module.exp(-y)

    def weibull(x: Any, shape: Any, scale: Any) -> Any:
        log_ratio = module.log(x * (1 / scale))
        return module.log(shape / scale) + (shape - 1) * log_ratio - module.exp(shape * log_ratio)

    return {
        "weibull": weibull,
        "generalized_pareto": pareto,
        "generalized_extreme_value": extreme_value,
    }


def _beta_on_jax(x: Any, alpha: Any, beta: Any) -> Any:
    """Its own is 1e-6 off, through `betaln`."""
    special = jax.scipy.special
    scale = special.gammaln(alpha + beta) - special.gammaln(alpha) - special.gammaln(beta)
    return special.xlogy(alpha - 1, x) + special.xlog1py(beta - 1, -x) + scale


# Both take one alpha a call, with the components on the first axis.
SCIPY = _through(scipy.stats) | {
    "dirichlet": lambda x, alpha: np.stack(
        [scipy.stats.dirichlet.logpdf(row.T, a[0]) for row, a in zip(x, alpha, strict=True)]
    )
}
SCIPY |= {name: workloads.through_scipy(name, "logpdf") for name in workloads.OTHERS}
JAX = _through(jax.scipy.stats) | {
    "dirichlet": jax.vmap(lambda x, alpha: jax.scipy.stats.dirichlet.logpdf(x.T, alpha[0])),
    "lognormal": lambda x, *rest: (
        jax.scipy.stats.norm.logpdf(jax.numpy.log(x), *rest) - jax.numpy.log(x)
    ),
    "beta": _beta_on_jax,
    "binomial": lambda x, p, trials: jax.scipy.stats.binom.logpmf(x, trials, p),
    "student_t": jax.scipy.stats.t.logpdf,
    **_written_out(jax.numpy),
}
TORCH: dict[str, LogDensity] = {
    "uniform": lambda x, low, high: td.Uniform(low, high).log_prob(x),
    "normal": lambda x, mu, sigma: td.Normal(mu, sigma).log_prob(x),
    "gamma": lambda x, alpha, beta: td.Gamma(alpha, beta).log_prob(x),
    "exponential": lambda x, lam: td.Exponential(lam).log_prob(x),
    "poisson": lambda x, lam: td.Poisson(lam).log_prob(x),
    "negative_binomial": lambda x, k, p: td.NegativeBinomial(k, probs=1 - p).log_prob(x),
    "generalized_negative_binomial": lambda x, mu, alpha: td.NegativeBinomial(
        1 / alpha, logits=(mu * alpha).log()
    ).log_prob(x),
    "dirichlet": lambda x, alpha: td.Dirichlet(alpha).log_prob(x),
    "lognormal": lambda x, mu, sigma: td.LogNormal(mu, sigma).log_prob(x),
    "beta": lambda x, alpha, beta: td.Beta(alpha, beta).log_prob(x),
    "binomial": lambda x, p, trials: td.Binomial(trials, p).log_prob(x),
    "student_t": lambda x, df, mu, sigma: td.StudentT(df, mu, sigma).log_prob(x),
    **_written_out(torch),
}
