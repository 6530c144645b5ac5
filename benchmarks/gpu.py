"""On a card, with the data already there: against a copy, PyTorch and cupyx.scipy.

Run it as `python -m benchmarks.gpu`. It needs CuPy, and leaves out a PyTorch that has no CUDA.
"""

import importlib.util
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupyx.scipy.special import gammaln, xlog1py, xlogy

import probserve
from benchmarks import workloads
from benchmarks.timing import best_times, figure, ratio, table
from probserve.distributions import DISTRIBUTIONS
from probserve.operators import OPERATORS

AGREEMENT = {"float64": 1e-6, "float32": 2e-3}  # wide enough for the peers' own errors
DRAWN_SAMPLES = 1 << 10  # of each row; the card repeats them
ROWS = 1 << 10
SUM_LAYOUTS = {"one row of 10^8": (1, 10**8), "10^7 rows of 7": (10**7, 7)}


def _negative_binomial(x: Any, k: Any, p: Any) -> Any:
    return gammaln(x + k) - gammaln(k) - gammaln(x + 1) + k * cupy.log(p) + xlog1py(x, -p)


# cupyx.scipy.stats has no distributions, so these are SciPy's formulas on its special functions.
CUPYX: dict[str, Callable[..., Any]] = {
    "uniform": lambda x, low, high: cupy.where(
        (x >= low) & (x <= high), -cupy.log(high - low), -math.inf
    ),
    "normal": lambda x, mu, sigma: (
        -(((x - mu) / sigma) ** 2) / 2 - cupy.log(sigma * math.sqrt(2 * math.pi))
    ),
    "gamma": lambda x, alpha, beta: (
        xlogy(alpha - 1, x) - beta * x + (alpha * cupy.log(beta) - gammaln(alpha))
    ),
    "exponential": lambda x, lam: cupy.log(lam) - lam * x,
    "poisson": lambda x, lam: xlogy(x, lam) - lam - gammaln(x + 1),
    "negative_binomial": _negative_binomial,
    "generalized_negative_binomial": lambda x, mu, alpha: _negative_binomial(
        x, 1 / alpha, 1 / (1 + mu * alpha)
    ),
    "dirichlet": lambda x, alpha: (
        xlogy(alpha - 1, x).sum(-1) + (gammaln(alpha.sum(-1)) - gammaln(alpha).sum(-1))
    ),
}


def operators() -> str:
    """Bytes moved in a second, as a share of a copy's."""
    dtypes = ("float16", "float32", "float64", "int8", "int32")
    rows = {each.name: [each.name] for each in OPERATORS.values()}
    for dtype in dtypes:
        pattern = np.random.default_rng(0).uniform(1, 4, (2, 1 << 16)).astype(dtype)
        lhs, rhs = (
            cupy.tile(cupy.asarray(each), _array_bytes() // each.nbytes) for each in pattern
        )
        for name, row in rows.items():
            if dtype not in OPERATORS[name].dtypes:
                row.append("")
                continue
            ours = partial(probserve.elementwise, name, lhs, rhs, device="gpu")
            want = probserve.elementwise(name, *pattern, device="cpu").result
            np.testing.assert_allclose(ours().result[-want.size :].get(), want, rtol=1e-3)
            times = _times({"probserve": ours}, copied=lhs)
            row.append(_share_of_copy(times, 3 * lhs.nbytes, lhs))
    return table(["operator", *dtypes], rows.values())


def densities() -> str:
    """Log densities, with one parameter set a row. Ratios are the peer's time over ours."""
    peers = ["cupyx.scipy", *["PyTorch", "torch.compile"] * _has_torch()]
    rows = (_density_row(name, dtype, peers) for name in DISTRIBUTIONS for dtype in AGREEMENT)
    return table(["distribution", "dtype", "ms", "of a copy", *peers], rows)


def sums() -> str:
    """The normal log density in float32, with its parameters' gradients."""
    rows = []
    for layout, shape in SUM_LAYOUTS.items():
        sample = cupy.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))
        mu, sigma = cupy.zeros(shape[0], np.float32), cupy.ones(shape[0], np.float32)
        options = {"is_log": True, "wrt": ["mu", "sigma"], "device": "gpu"}
        ours = partial(probserve.pdf_grad, "normal", sample, mu=mu, sigma=sigma, **options)
        want = sample.sum(axis=1, dtype=np.float64).get()
        np.testing.assert_allclose(ours().gradients["mu"].get(), want, rtol=1e-5, atol=1e-5)
        times = _times({"probserve": ours}, copied=sample)
        moved = 2 * sample.nbytes + 4 * mu.nbytes
        rows.append([layout, figure(times["probserve"]), _share_of_copy(times, moved, sample)])
    return table(["layout", "ms", "of a copy"], rows)


def _density_row(name: str, dtype: str, peers: Iterable[str]) -> list[str]:
    drawn = workloads.draw(name, dtype, ROWS, DRAWN_SAMPLES)
    inputs = {key: cupy.asarray(array) for key, array in drawn.items()}
    sample = inputs["sample"] = cupy.repeat(
        inputs["sample"], max(1, _array_bytes() // drawn["sample"].nbytes), axis=1
    )
    contenders = {
        "probserve": lambda: probserve.pdf(name, **inputs, is_log=True, device="gpu").density,
        "cupyx.scipy": partial(CUPYX[name], *inputs.values()),
        **(_torch_contenders(name, inputs.values()) if _has_torch() else {}),
    }
    ours = contenders["probserve"]()
    for peer in peers:
        theirs = cupy.from_dlpack(contenders[peer]())[-1].get()
        np.testing.assert_allclose(ours[-1].get(), theirs, AGREEMENT[dtype], AGREEMENT[dtype])
    times = _times(contenders, copied=sample)
    share = _share_of_copy(times, sample.nbytes + ours.nbytes, sample)
    ratios = [ratio(times[peer] / times["probserve"]) for peer in peers]
    return [name, dtype, figure(times["probserve"]), share, *ratios]


def _has_torch() -> bool:
    if not all(map(importlib.util.find_spec, ("torch", "jax"))):  # `peers` imports both
        return False
    import torch

    return torch.cuda.is_available()


def _torch_contenders(name: str, arrays: Iterable[Any]) -> dict[str, Callable[[], Any]]:
    import torch

    from benchmarks.peers import TORCH

    tensors = list(map(torch.from_dlpack, arrays))
    return {
        "PyTorch": partial(TORCH[name], *tensors),
        "torch.compile": partial(torch.compile(TORCH[name], dynamic=False), *tensors),
    }


def _array_bytes() -> int:
    """Far beyond the card's cache, and with room left for the peers' temporaries."""
    return 1 << int(math.log2(cupy.cuda.Device().mem_info[1] / 24))


def _times(contenders: Mapping[str, Callable[[], Any]], copied: Any) -> dict[str, float]:
    """Each is timed as a caller sees it: from the call until the card is idle."""
    target = cupy.empty_like(copied)
    copy = partial(target.data.copy_from_device, copied.data, copied.nbytes)

    def finished(call: Callable[[], Any]) -> None:
        call()
        cupy.cuda.Device().synchronize()

    timed = {name: partial(finished, call) for name, call in {"copy": copy, **contenders}.items()}
    return best_times(timed)


def _share_of_copy(times: Mapping[str, float], moved: int, copied: Any) -> str:
    return f"{moved / times['probserve'] / (2 * copied.nbytes / times['copy']):.0%}"


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"CuPy {cupy.__version__}")
    if not _has_torch():
        print("PyTorch is not measured: that needs a CUDA build of it, and JAX.")
    for measure in (operators, densities, sums):
        print(f"\n{measure.__doc__}\n\n{measure()}", flush=True)
