"""On a card, with the data already there: against a copy, the CPU, PyTorch and cupyx.scipy.

Run it as `python -m benchmarks.gpu`. It needs CuPy, and leaves out a PyTorch that has no CUDA.
"""

import argparse
import importlib.util
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupyx.scipy.special import gammaln, xlog1py, xlogy

import probserve
from benchmarks import workloads
from benchmarks.timing import best_times, figure, ratio, table, table_row
from probserve.backends.gpu.compiler import in_processes
from probserve.backends.gpu.kernels import Kernel
from probserve.engine.arguments import read_arguments
from probserve.families import find_operation
from probserve.library import default_engine
from probserve.operators import OPERATORS

AGREEMENT = {"float64": 1e-6, "float32": 2e-3}  # wide enough for the peers' own errors
OPERATOR_DTYPES = ("float16", "float32", "float64", "int8", "int32")
# A row is this many draws over and over, so that the threads of a warp all get different ones.
DRAWN_SAMPLES = 1 << 10
MOST_ROWS = 1 << 10
LONGEST_ROW = 10**8

Row = list[str]
Call = Callable[[], Any]
Calls = Mapping[str, Call]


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


@dataclass
class Benchmark:
    """Each public method yields a table's head, and then its rows as they are measured."""

    array_bytes: int
    seconds: float

    def headlines(self) -> Iterator[Row]:
        """The ratio is the peer's time over ours. For a likelihood, the peer is our CPU path."""
        densities = [("normal", "float32"), ("gamma", "float64")]
        likelihood = Kernel.of("gamma", "float64", "likelihood", "snss")
        _compile([likelihood, *(Kernel.of(*each, "log") for each in densities)])
        yield ["call", "dtype", "ms", "of a copy", "peer"]
        yield ["add", "float32", *self._operator("add", "float32"), ""]
        yield from (self._density(*each, with_torch=False) for each in densities)
        yield from self._likelihoods("float64")

    def operators(self) -> Iterator[Row]:
        """Bytes moved in a second, as a share of a copy's."""
        names = list(dict.fromkeys(each.name for each in OPERATORS.values()))  # without aliases
        _compile(Kernel.of(name, d) for name in names for d in OPERATOR_DTYPES if _has(name, d))
        yield ["operator", *OPERATOR_DTYPES]
        for name in names:
            yield [
                name,
                *(self._operator(name, d)[1] if _has(name, d) else "" for d in OPERATOR_DTYPES),
            ]

    def sums(self) -> Iterator[Row]:
        """Gradients that are summed. The ratio is our CPU path's time over the card's."""
        _compile(Kernel.of("gamma", dtype, "likelihood", "snss") for dtype in AGREEMENT)
        yield ["call", "dtype", "ms", "of a copy", "CPU"]
        length = min(LONGEST_ROW, self.array_bytes // 4)
        yield from (self._normal_gradients(shape) for shape in [(1, length), (length // 10, 7)])
        for dtype in AGREEMENT:
            yield from self._likelihoods(dtype)

    def densities(self) -> Iterator[Row]:
        """Log densities, with one parameter set a row. Ratios are the peer's time over ours."""
        cases = [(name, dtype) for name in workloads.NAMES for dtype in AGREEMENT]
        _compile(Kernel.of(*case, "log") for case in cases)
        if not _has_torch():
            print("PyTorch is not measured: that needs a CUDA build of it, and JAX.")
        peers = ["cupyx.scipy", *["PyTorch", "torch.compile"] * _has_torch()]
        yield ["distribution", "dtype", "ms", "of a copy", *peers]
        yield from (self._density(*case, with_torch=_has_torch()) for case in cases)

    def _operator(self, name: str, dtype: str) -> Row:
        pattern = np.random.default_rng(0).uniform(1, 4, (2, 8 * DRAWN_SAMPLES)).astype(dtype)
        lhs, rhs = (self._filled(each, 0) for each in pattern)
        ours = partial(probserve.elementwise, name, lhs, rhs, device="gpu")
        want = probserve.elementwise(name, *pattern, device="cpu").result
        np.testing.assert_allclose(ours().result[-want.size :].get(), want, rtol=1e-3)
        return self._measured(ours, lhs, moved=3 * lhs.nbytes)

    def _density(self, name: str, dtype: str, *, with_torch: bool) -> Row:
        rows = min(MOST_ROWS, self.array_bytes // DRAWN_SAMPLES // 32)
        drawn = workloads.draw(name, dtype, rows, DRAWN_SAMPLES)
        inputs = {key: cupy.asarray(array) for key, array in drawn.items()}
        sample = inputs["sample"] = self._filled(drawn["sample"], 1)
        ours = partial(probserve.pdf, name, **inputs, is_log=True, device="gpu")
        peers = {"cupyx.scipy": partial(CUPYX[name], *inputs.values())}
        peers |= _torch_contenders(name, inputs.values()) if with_torch else {}
        density, tolerance = ours().density, AGREEMENT[dtype]
        for peer in peers.values():
            theirs = cupy.from_dlpack(peer())[-1].get()
            np.testing.assert_allclose(density[-1].get(), theirs, tolerance, tolerance)
        return [name, dtype, *self._measured(ours, sample, sample.nbytes + density.nbytes, peers)]

    def _normal_gradients(self, shape: tuple[int, int]) -> Row:
        sample = np.random.default_rng(0).standard_normal(shape, np.float32)
        mu = np.zeros(shape[0], np.float32)
        inputs = {"sample": sample, "mu": mu, "sigma": mu + 1}
        on_card = {key: cupy.asarray(array) for key, array in inputs.items()}
        call = partial(probserve.pdf_grad, "normal", is_log=True, wrt=["mu", "sigma"])
        ours, cpu = partial(call, **on_card, device="gpu"), partial(call, **inputs, device="cpu")
        want = sample.sum(axis=1, dtype=np.float64)
        np.testing.assert_allclose(ours().gradients["mu"].get(), want, rtol=1e-5, atol=1e-5)
        moved = 2 * sample.nbytes + 4 * mu.nbytes
        measured = self._measured(ours, on_card["sample"], moved, {"cpu": cpu})
        return [f"normal, {shape[0]:,} x {shape[1]:,}", "float32", *measured]

    def _likelihoods(self, dtype: str) -> Iterator[Row]:
        length = min(LONGEST_ROW, self.array_bytes // 8)
        sample = np.resize(np.random.default_rng(0).gamma(2, 1, 1 << 16).astype(dtype), length)
        parameters, on_card = {"alpha": 2.0, "beta": 1.0}, cupy.asarray(sample)
        call = partial(probserve.loglik, "gamma", **parameters)
        cpu = partial(call, sample, device="cpu")
        arguments = {"sample": sample, **parameters, "device": "gpu"}
        job = read_arguments(find_operation("loglik", "gamma"), arguments).job()
        kept = partial(default_engine().run, replace(job, kept=[sample]))  # as a server does
        in_place = partial(call, on_card, device="gpu")
        for got in (kept().tensors["loglik"], in_place().loglik.get()):
            np.testing.assert_allclose(got, cpu().loglik, rtol=1e-6)
        for place, ours in {"kept": kept, "CuPy": in_place}.items():
            measured = self._measured(ours, on_card, sample.nbytes, {"cpu": cpu})
            yield [f"gamma likelihood of {length:,}, {place}", dtype, *measured]

    def _filled(self, pattern: np.ndarray, axis: int) -> Any:
        times = max(1, self.array_bytes // pattern.nbytes)
        return cupy.tile(
            cupy.asarray(pattern), [times if a == axis else 1 for a in range(pattern.ndim)]
        )

    def _measured(self, ours: Call, copied: Any, moved: int, peers: Calls | None = None) -> Row:
        """Our time, our bytes a second as a share of a copy's, and each peer's time over ours."""
        copy = partial(cupy.copyto, cupy.empty(copied.shape, copied.dtype), copied)  # a memcpy
        contenders = {"copy": copy, "probserve": ours, **(peers or {})}
        timed = {name: partial(_until_idle, call) for name, call in contenders.items()}
        of_copy, of_ours, *of_peers = best_times(timed, self.seconds).values()
        share = moved / of_ours / (2 * copied.nbytes / of_copy)
        return [figure(of_ours), f"{share:.0%}", *(ratio(each / of_ours) for each in of_peers)]


def _has(operator: str, dtype: str) -> bool:
    return dtype in OPERATORS[operator].dtypes


def _compile(kernels: Iterable[Kernel]) -> None:
    """Into the cache on disk, where the calls will find them."""
    list(in_processes(default_engine().devices.gpu.backend().card.compiler.code, kernels))


def _until_idle(call: Call) -> None:
    call()
    cupy.cuda.runtime.deviceSynchronize()


def _has_torch() -> bool:
    if not all(map(importlib.util.find_spec, ("torch", "jax"))):  # `peers` imports both
        return False
    import torch

    return torch.cuda.is_available()


def _torch_contenders(name: str, arrays: Iterable[Any]) -> Calls:
    import torch

    from benchmarks.peers import TORCH

    tensors = list(map(torch.from_dlpack, arrays))
    return {
        "PyTorch": partial(TORCH[name], *tensors),
        "torch.compile": partial(torch.compile(TORCH[name], dynamic=False), *tensors),
    }


def main() -> None:
    card = cupy.cuda.runtime.getDeviceProperties(0)
    parser = argparse.ArgumentParser(prog="benchmarks.gpu", description=__doc__)
    parser.add_argument("tables", nargs="*", help="headlines; or operators, sums and densities")
    parser.add_argument("--seconds", type=float, default=0.5, help="the least for each timing")
    # Far beyond the card's cache, and with room left for the peers' temporaries.
    roomy = 1 << int(math.log2(card["totalGlobalMem"] / 24))
    parser.add_argument("--bytes", type=int, default=roomy, help="of each array")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.bytes, arguments.seconds)

    print(f"{card['name'].decode()}, CuPy {cupy.__version__}, arrays of {arguments.bytes:,} bytes")
    for name in arguments.tables or ("operators", "sums", "densities"):
        measure = getattr(benchmark, name)
        rows = measure()
        print(f"\n{measure.__doc__}\n\n{table(next(rows), [])}", flush=True)
        for row in rows:
            print(table_row(row), flush=True)


if __name__ == "__main__":
    main()
