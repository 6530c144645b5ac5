"""The log densities in process, beside SciPy, PyTorch and jitted JAX."""

from collections.abc import Callable, Mapping
from functools import partial

import jax
import numpy as np
import torch

import probserve
from benchmarks import peers, workloads
from benchmarks.plots import draw_ratios
from benchmarks.timing import best_times, figure, ratio, table
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.planning import make_plan

Inputs = Mapping[str, np.ndarray]
Contenders = dict[str, Callable]

# Wide enough for the peers' own errors.
AGREEMENT = {"float64": 1e-6, "float32": 2e-3}
# The peers' gradient for a dispersion cancels, and in float32 its sum over a row is up to 0.2 off.
GRADIENT_MARGIN = {"float64": 1e-6, "float32": 0.25}
WITH_SPECIAL_FUNCTIONS = [
    n for n in workloads.NAMES if n not in ("uniform", "normal", "exponential")
]
EACH_SAMPLE = {"rows": 10**6, "samples": 1}


def value_contenders(name: str, inputs: Inputs) -> Contenders:
    arrays = list(inputs.values())
    tensors, on_jax = list(map(torch.from_numpy, arrays)), list(map(jax.device_put, arrays))
    jitted = jax.jit(peers.JAX[name])
    return {
        "probserve": lambda: probserve.pdf(name, **inputs, is_log=True).density,
        "SciPy": lambda: peers.SCIPY[name](*arrays),
        "PyTorch": lambda: peers.TORCH[name](*tensors),
        "JAX": lambda: jitted(*on_jax).block_until_ready(),
    }


def gradient_contenders(name: str, inputs: Inputs) -> Contenders:
    """Each gives the log densities, then the gradient of their sum for each parameter."""
    sample, *parameters = inputs.values()
    leaves = [torch.from_numpy(each).requires_grad_() for each in parameters]
    on_jax = list(map(jax.device_put, inputs.values()))

    def ours() -> list[np.ndarray]:
        result = probserve.pdf_grad(name, **inputs, is_log=True, wrt=list(inputs)[1:])
        return [result.density, *result.gradients.values()]

    def with_torch() -> list[torch.Tensor]:
        value = peers.TORCH[name](torch.from_numpy(sample), *leaves)
        return [value.detach(), *torch.autograd.grad(value.sum(), leaves)]

    @jax.jit
    def with_jax(x: jax.Array, *given: jax.Array) -> list[jax.Array]:
        value, pull_back = jax.vjp(partial(peers.JAX[name], x), *given)
        return [value, *pull_back(jax.numpy.ones_like(value))]

    return {
        "probserve": ours,
        "PyTorch": with_torch,
        "JAX": lambda: jax.block_until_ready(with_jax(*on_jax)),
    }


def checked_times(contenders: Contenders, dtype: str = "float64") -> dict[str, float]:
    def parts(answer: object) -> list[np.ndarray]:
        return [
            np.asarray(part).ravel() for part in (answer if isinstance(answer, list) else [answer])
        ]

    ours, *others = (parts(call()) for call in contenders.values())
    margins = [AGREEMENT[dtype], *[GRADIENT_MARGIN[dtype]] * (len(ours) - 1)]
    for theirs in others:
        for got, wanted, margin in zip(theirs, ours, margins, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=AGREEMENT[dtype], atol=margin)
    return best_times(contenders)


def _against_the_best(times: Mapping[str, float]) -> float:
    ours, *others = times.values()
    return min(others) / ours


def beside_the_best(times: Mapping[str, float]) -> str:
    ours, *others = times.values()
    return f"{figure(ours)} / {figure(min(others))} = **{ratio(_against_the_best(times))}**"


def values() -> str:
    rows, plotted = [], {}
    for dtype in AGREEMENT:
        for name in workloads.NAMES:
            times = checked_times(value_contenders(name, workloads.draw(name, dtype)), dtype)
            ratios = (times["SciPy"] / times["probserve"], _against_the_best(times))
            rows.append([name, dtype, *map(figure, times.values()), *map(ratio, ratios)])
            plotted.setdefault(dtype, {})[name] = times
    draw_ratios(plotted)
    return table(["log density", "dtype", *times, "against SciPy", "against the best"], rows)


def gradients() -> str:
    rows = []
    for dtype in AGREEMENT:
        for name in WITH_SPECIAL_FUNCTIONS:
            times = checked_times(gradient_contenders(name, workloads.draw(name, dtype)), dtype)
            rows.append(
                [name, dtype, *map(figure, times.values()), ratio(_against_the_best(times))]
            )
    return table(["with gradients", "dtype", *times, "against the best"], rows)


def layout_cell(
    contenders_for: Callable, name: str, dtype: str = "float64", **layout: float
) -> str:
    if "mean_scale" in layout and not DISTRIBUTIONS[name].is_discrete:
        return ""
    contenders = contenders_for(name, workloads.draw(name, dtype, **layout))
    # SciPy takes one parameter set a call, and would need minutes for short rows.
    if name == "dirichlet" and layout:
        contenders.pop("SciPy", None)
    return beside_the_best(checked_times(contenders, dtype))


def layouts() -> str:
    columns = {
        "one set a sample": (value_contenders, EACH_SAMPLE),
        "the same with gradients": (gradient_contenders, EACH_SAMPLE),
        "rows of 7": (value_contenders, {"rows": 10**6 // 7, "samples": 7}),
        "counts near 10^6": (value_contenders, {"mean_scale": 1e5}),
    }
    rows = [
        [name, *(layout_cell(of, name, **layout) for of, layout in columns.values())]
        for name in workloads.NAMES
    ]
    return table(["probserve / best peer", *columns], rows)


def small_calls() -> str:
    """Sixteen samples, so that all but the kernel shows."""
    inputs = workloads.draw("gamma", "float64", rows=1, samples=16)
    repeated, *others = value_contenders("gamma", inputs).items()

    def first_call() -> np.ndarray:
        make_plan.cache_clear()
        return repeated[1]()

    contenders = {"probserve": repeated[1], "probserve, new shapes": first_call, **dict(others)}
    times = checked_times(contenders)
    return table(["16 samples", *times], [["us", *(figure(t * 1e3) for t in times.values())]])


def scaling() -> str:
    rows = []
    for name in workloads.NAMES:
        contenders = {}
        for samples in (1000, 10_000):
            inputs = workloads.draw(name, "float64", samples=samples)
            contenders[f"probserve {samples}"] = partial(probserve.pdf, name, **inputs, is_log=True)
            contenders[f"copy {samples}"] = inputs["sample"].copy
        ours, copy, ours_large, copy_large = best_times(contenders).values()
        growths = (ours_large / ours, copy_large / copy)
        rows.append([name, *map(ratio, growths), f"{growths[0] / growths[1]:.2f}"])
    return table(
        ["10^6 to 10^7 samples", "probserve's time grows", "a copy's grows", "ratio"], rows
    )
