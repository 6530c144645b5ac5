"""A zero-inflated negative binomial regression with 5 covariates, against JAX and statsmodels."""

import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from time import perf_counter
from typing import Any

import numpy as np

import probserve
from benchmarks.timing import best_times, figure, ratio, table

MODEL = """
parameter b[6]
parameter g[2]
parameter alpha > 0
y ~ zero_inflated(sigmoid(g[0] + g[1] * z), generalized_negative_binomial(exp(X @ b), alpha))
"""
TRUTH = {
    "b": np.array([1, 0.3, -0.2, 0.1, 0.25, -0.15]),
    "g": np.array([-1, 0.5]),
    "alpha": np.array(0.5),
}
_GROUPS, _ROWS_A_GROUP = 1000, 500


def counts(rows: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    design = np.ones((rows, 6))
    for column in design.T[1:]:
        column[:] = rng.normal(size=rows)
    z, mean = design[:, 1].copy(), np.exp(design @ TRUTH["b"])
    y = rng.negative_binomial(2, 2 / (2 + mean)) * (rng.logistic(-1 + 0.5 * z) < 0)
    return {"y": y.astype(float), "X": design, "z": z}


def _in_jax(data: dict[str, np.ndarray]) -> Callable[[], Any]:
    """Its data and parameters are on its device already."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from jax.scipy.special import gammaln

    def loglik(at: dict[str, Any], data: dict[str, Any]) -> Any:
        y, k, log_mean = data["y"], 1 / at["alpha"], data["X"] @ at["b"]
        logit = at["g"][0] + at["g"][1] * data["z"]
        ways = gammaln(y + k) - gammaln(k) - gammaln(y + 1)
        count = ways + k * jnp.log(k) + y * log_mean - (k + y) * jnp.log(k + jnp.exp(log_mean))
        return (
            jnp.where(y == 0, jnp.logaddexp(logit, count), count) - jax.nn.softplus(logit)
        ).sum()

    function = partial(jax.jit(jax.value_and_grad(loglik)), *jax.device_put((TRUTH, data)))
    return lambda: jax.block_until_ready(function())


def _contenders(rows: int) -> dict[str, Callable[[], Any]]:
    data = counts(rows)
    return {"probserve": partial(probserve.model_loglik, MODEL, data, TRUTH), "jax": _in_jax(data)}


def _first_answer(name: str) -> None:
    """In a new process, after the imports. For JAX, its backend has started too."""
    call, start = _contenders(1000)[name], perf_counter()
    call()
    print(1e3 * (perf_counter() - start))


def _peak(function: str, rows: int) -> None:
    """In a new process: the MiB by which a call raises the peak of resident memory."""

    def resident(field: str) -> int:
        with open("/proc/self/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) for line in status if line.startswith(field))

    call = getattr(probserve, function)
    call(MODEL, counts(2000), TRUTH)
    data = counts(rows)
    with open("/proc/self/clear_refs", "w") as peak:  # noqa: PTH123
        peak.write("5")
    before = resident("VmRSS")
    call(MODEL, data, TRUTH)
    print((resident("VmHWM") - before) / 1024)


def _in_a_new_process(call: str) -> float:
    code = f"from benchmarks.models import _first_answer, _peak; {call}"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def _grouped_fits() -> tuple[float, float]:
    """statsmodels gets as many iterations as it needs, and is timed once."""
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP

    data = counts(_GROUPS * _ROWS_A_GROUP)
    fit = partial(probserve.model_fit, MODEL, data, groups=np.arange(_GROUPS).repeat(_ROWS_A_GROUP))
    [ours], start, logliks = best_times({"": fit}, 0).values(), perf_counter(), []
    with warnings.catch_warnings(action="ignore"):
        for y, design in zip(*(np.split(data[name], _GROUPS) for name in "yX"), strict=True):
            peer = ZeroInflatedNegativeBinomialP(y, design, exog_infl=design[:, :2])
            logliks.append(peer.fit(maxiter=200, disp=0).llf)
    theirs = 1e3 * (perf_counter() - start)
    assert not (np.array(logliks) > fit().loglik + 1e-6).any()
    return ours, theirs


def against_peers() -> str:
    jax, rows = f"JAX {version('jax')}", []
    for count in (10**6, 1000):
        contenders = _contenders(count)
        ours, (value, gradients) = (call() for call in contenders.values())
        np.testing.assert_allclose(ours.loglik, value, rtol=1e-11)
        for name, each in gradients.items():
            np.testing.assert_allclose(ours.gradients[name], each, rtol=1e-7)
        rows.append((f"value and gradient, {count:,} rows", jax, *best_times(contenders).values()))
    firsts = (min(_in_a_new_process(f"_first_answer({n!r})") for _ in range(3)) for n in contenders)
    rows.append(("the first answer, 1,000 rows", jax, *firsts))
    job = f"{_GROUPS:,} fits of {_ROWS_A_GROUP} rows"
    rows.append((job, f"statsmodels {version('statsmodels')}", *_grouped_fits()))
    cells = [(job, figure(a), peer, figure(b), ratio(b / a)) for job, peer, a, b in rows]
    return table(["job", "probserve, ms", "peer", "peer, ms", "ratio"], cells)


def memory() -> str:
    sizes = (10**4, 10**5, 10**6, 4 * 10**6)
    rows = (
        [f"`{name}`", *(f"{_in_a_new_process(f'_peak({name!r}, {n})'):.1f}" for n in sizes)]
        for name in ("model_loglik", "model_fit")
    )
    return table(["MiB beyond the data", *(f"{n:,} rows" for n in sizes)], rows)
