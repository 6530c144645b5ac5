"""Tails and quantiles beside SciPy, PyTorch and jitted JAX, and draws beside NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.scipy.special as js
import numpy as np
import scipy.special as sc
import scipy.stats
import torch
import torch.special as ts

import probserve
from benchmarks import workloads
from benchmarks.densities import (
    EACH_SAMPLE,
    beside_the_best,
    checked_times,
    layout_cell,
    value_contenders,
)
from benchmarks.timing import best_times, figure, ratio, table

NAMES = ("normal", "gamma", "poisson", "negative_binomial", "generalized_negative_binomial")
PEERS = ("scipy.special", "scipy.stats", "PyTorch", "JAX")

Forms = dict[str, Callable[..., Any]]  # by distribution; a library that lacks one leaves it out


def _with_mean_form(forms: Forms) -> Forms:
    by_k_and_p = forms["negative_binomial"]
    return forms | {NAMES[-1]: lambda x, mu, alpha: by_k_and_p(x, 1 / alpha, 1 / (1 + mu * alpha))}


def _cdfs(special: Any) -> Forms:
    forms = {
        "normal": lambda x, mu, sigma: special.ndtr((x - mu) / sigma),
        "gamma": lambda x, alpha, beta: special.gammainc(alpha, beta * x),
        "poisson": lambda x, lam: special.gammaincc(x + 1, lam),
        "negative_binomial": lambda x, k, p: special.betainc(k, x + 1, p),
    }
    return _with_mean_form(forms) if special is not ts else {n: forms[n] for n in NAMES[:3]}


def _log_sfs(special: Any, log: Callable[[Any], Any]) -> Forms:
    forms = {
        "normal": lambda x, mu, sigma: special.log_ndtr((mu - x) / sigma),
        "gamma": lambda x, alpha, beta: log(special.gammaincc(alpha, beta * x)),
        "poisson": lambda x, lam: log(special.gammainc(x + 1, lam)),
        "negative_binomial": lambda x, k, p: log(special.betainc(x + 1, k, 1 - p)),
    }
    return _with_mean_form(forms) if special is not ts else {n: forms[n] for n in NAMES[:3]}


def of_stats(method: str) -> Forms:
    scaled = (scipy.stats.uniform, scipy.stats.expon, scipy.stats.gamma)
    uniform, exponential, gamma = (getattr(each, method) for each in scaled)
    return {
        name: workloads.through_scipy(name, method) for name in workloads.OTHERS
    } | _with_mean_form(
        {
            "uniform": lambda x, low, high: uniform(x, low, high - low),
            "exponential": lambda x, lam: exponential(x, scale=1 / lam),
            "normal": getattr(scipy.stats.norm, method),
            "gamma": lambda x, alpha, beta: gamma(x, alpha, scale=1 / beta),
            "poisson": getattr(scipy.stats.poisson, method),
            "negative_binomial": getattr(scipy.stats.nbinom, method),
        }
    )


def _normal_quantile(special: Any) -> Forms:
    return {"normal": lambda level, mu, sigma: mu + sigma * special.ndtri(level)}


_SPECIAL_QUANTILES = _normal_quantile(sc) | {
    "gamma": lambda level, alpha, beta: sc.gammaincinv(alpha, level) / beta,
    "poisson": lambda level, lam: np.ceil(sc.pdtrik(level, lam)),
    "negative_binomial": lambda level, k, p: np.ceil(sc.nbdtrik(level, k, p)),
}
_SPECIAL_QUANTILES |= {
    "lognormal": lambda level, mu, sigma: np.exp(mu + sigma * sc.ndtri(level)),
    "beta": lambda level, alpha, beta: sc.betaincinv(alpha, beta, level),
    "student_t": lambda level, df, mu, sigma: mu + sigma * sc.stdtrit(df, level),
}
_SPECIAL_CDFS = _cdfs(sc) | {
    "lognormal": lambda x, mu, sigma: sc.ndtr((np.log(x) - mu) / sigma),
    "beta": lambda x, alpha, beta: sc.betainc(alpha, beta, x),
    "binomial": lambda x, p, trials: sc.bdtr(x, trials.astype(int), p),
    "student_t": lambda x, df, mu, sigma: sc.stdtr(df, (x - mu) / sigma),
}
# Ours, and then each of PEERS.
OPERATIONS: dict[str, tuple[Callable[..., Any], list[Forms]]] = {
    "`cdf`": (
        lambda *given, **named: probserve.cdf(*given, **named).probability,
        [_SPECIAL_CDFS, of_stats("cdf"), _cdfs(ts), _cdfs(js)],
    ),
    "log `sf`": (
        lambda *given, **named: probserve.sf(*given, **named, is_log=True).probability,
        [
            _log_sfs(sc, np.log),
            of_stats("logsf"),
            _log_sfs(ts, torch.log),
            _log_sfs(js, jax.numpy.log),
        ],
    ),
    "`quantile`": (
        lambda *given, **named: probserve.quantile(*given, **named).quantile,
        [
            _with_mean_form(_SPECIAL_QUANTILES),
            of_stats("ppf"),
            _normal_quantile(ts),
            _normal_quantile(js),
        ],
    ),
}


def _prepared(peer: str, form: Callable[..., Any], arrays: list[np.ndarray]) -> Callable[[], Any]:
    if peer == "JAX":
        jitted, on_jax = jax.jit(form), list(map(jax.device_put, arrays))
        return lambda: jitted(*on_jax).block_until_ready()
    return partial(form, *(map(torch.from_numpy, arrays) if peer == "PyTorch" else arrays))


def _times(operation: str, name: str, **layout: int) -> dict[str, float]:
    ours, peers = OPERATIONS[operation]
    parameters = workloads.draw(name, "float64", **layout)
    first = parameters.pop("sample")
    if operation == "`quantile`":
        first = np.random.default_rng(0).random(first.shape)
    contenders = {"probserve": partial(ours, name, first, **parameters)} | {
        peer: _prepared(peer, forms[name], [first, *parameters.values()])
        for peer, forms in zip(PEERS, peers, strict=True)
        if name in forms
    }
    return checked_times(contenders)


def probabilities() -> str:
    rows = []
    for operation in OPERATIONS:
        for name in NAMES:
            times = _times(operation, name)
            own, *others = times.values()
            cells = (figure(times[peer]) if peer in times else "" for peer in PEERS)
            rows.append([operation, name, figure(own), *cells, ratio(min(others) / own)])
    return table(["", "distribution", "probserve", *PEERS, "against the best"], rows)


def each_sample_cell(operation: str, name: str) -> str:
    return beside_the_best(_times(operation, name, **EACH_SAMPLE)) if name in NAMES else ""


def others() -> str:
    rows = []
    for name in workloads.OTHERS:
        of_densities = (layout_cell(value_contenders, name, **each) for each in ({}, EACH_SAMPLE))
        of_tails = (beside_the_best(_times(each, name)) for each in ("`cdf`", "`quantile`"))
        rows.append([name, *of_densities, *of_tails])
    head = ["probserve / best peer", "log density", "with one set a sample", "`cdf`", "`quantile`"]
    return table(head, rows)


def each_sample() -> str:
    compared, rows = ("`cdf`", "`quantile`"), []
    for name in NAMES:
        inputs = workloads.draw(name, "float64", **EACH_SAMPLE)
        parameters = {key: value for key, value in inputs.items() if key != "sample"}
        alone = best_times(
            {
                "`cdf_grad`": partial(probserve.cdf_grad, name, **inputs),
                "`draw`": partial(probserve.draw, name, **parameters),
            }
        )
        cells = (each_sample_cell(each, name) for each in compared)
        rows.append([name, *cells, *map(figure, alone.values())])
    return table(["probserve / best peer", *compared, *alone], rows)


def draws() -> str:
    random, size, rows = np.random.default_rng(0), (1000, 1000), []
    forms: Forms = {
        "normal": lambda mu, sigma: random.normal(mu, sigma, size),
        "gamma": lambda alpha, beta: random.gamma(alpha, 1 / beta, size),
        "poisson": lambda lam: random.poisson(lam, size),
        "negative_binomial": lambda k, p: random.negative_binomial(k, p, size),
        NAMES[-1]: lambda mu, alpha: random.negative_binomial(
            1 / alpha, 1 / (1 + mu * alpha), size
        ),
        "dirichlet": lambda alpha: [random.dirichlet(each[0], size[1]) for each in alpha],
    }
    for name, form in forms.items():
        _, *parameters = workloads.draw(name, "float64").items()
        by_row = {key: value[:, 0] for key, value in parameters}
        contenders = {
            "probserve": partial(probserve.draw, name, size[1], **by_row),
            "NumPy": partial(form, **dict(parameters)),
        }
        own, theirs = best_times(contenders).values()
        rows.append([name, figure(own), figure(theirs), ratio(theirs / own)])
    return table(["`draw`", *contenders, "against NumPy"], rows)
