"""Each log density as SciPy, PyTorch and JAX offer it. Parameters are shaped to broadcast."""

from collections.abc import Callable
from typing import Any

import jax
import jax.scipy.stats
import numpy as np
import scipy.stats
import torch
import torch.distributions as td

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


# Both take one alpha a call, with the components on the first axis.
SCIPY = _through(scipy.stats) | {
    "dirichlet": lambda x, alpha: np.stack(
        [scipy.stats.dirichlet.logpdf(row.T, a[0]) for row, a in zip(x, alpha, strict=True)]
    )
}
JAX = _through(jax.scipy.stats) | {
    "dirichlet": jax.vmap(lambda x, alpha: jax.scipy.stats.dirichlet.logpdf(x.T, alpha[0]))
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
}
