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
from probserve import _native, machine
from probserve.backends.devices import Devices
from probserve.backends.native import NativeBackend
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.arguments import read_arguments
from probserve.engine.planning import make_plan
from probserve.engine.runner import Engine
from probserve.families import find_operation

Inputs = Mapping[str, np.ndarray]
Contenders = dict[str, Callable]

# Wide enough for the peers' own errors.
AGREEMENT = {"float64": 1e-6, "float32": 2e-3}
WITH_SPECIAL_FUNCTIONS = [
    n for n in workloads.NAMES if n not in ("uniform", "normal", "exponential")
]
EACH_SAMPLE = {"rows": 10**6, "samples": 1}


def _value_contenders(name: str, inputs: Inputs) -> Contenders:
    arrays = list(inputs.values())
    tensors, on_jax = list(map(torch.from_numpy, arrays)), list(map(jax.device_put, arrays))
    jitted = jax.jit(peers.JAX[name])
    return {
        "probserve": lambda: probserve.pdf(name, **inputs, is_log=True).density,
        "SciPy": lambda: peers.SCIPY[name](*arrays),
        "PyTorch": lambda: peers.TORCH[name](*tensors),
        "JAX": lambda: jitted(*on_jax).block_until_ready(),
    }


def _gradient_contenders(name: str, inputs: Inputs) -> Contenders:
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
    def flat(answer: object) -> np.ndarray:
        parts = answer if isinstance(answer, list) else [answer]
        return np.concatenate([np.asarray(part).ravel() for part in parts])

    ours, *others = (flat(call()) for call in contenders.values())
    for theirs in others:
        np.testing.assert_allclose(theirs, ours, rtol=AGREEMENT[dtype], atol=AGREEMENT[dtype])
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
            times = checked_times(_value_contenders(name, workloads.draw(name, dtype)), dtype)
            ratios = (times["SciPy"] / times["probserve"], _against_the_best(times))
            rows.append([name, dtype, *map(figure, times.values()), *map(ratio, ratios)])
            plotted.setdefault(dtype, {})[name] = times
    draw_ratios(plotted)
    return table(["log density", "dtype", *times, "against SciPy", "against the best"], rows)


def gradients() -> str:
    rows = []
    for dtype in AGREEMENT:
        for name in WITH_SPECIAL_FUNCTIONS:
            times = checked_times(_gradient_contenders(name, workloads.draw(name, dtype)), dtype)
            rows.append(
                [name, dtype, *map(figure, times.values()), ratio(_against_the_best(times))]
            )
    return table(["with gradients", "dtype", *times, "against the best"], rows)


def _layout_cell(name: str, contenders_for: Callable, layout: Mapping[str, float]) -> str:
    if "mean_scale" in layout and not DISTRIBUTIONS[name].is_discrete:
        return ""
    contenders = contenders_for(name, workloads.draw(name, "float64", **layout))
    if name == "dirichlet":  # SciPy takes one parameter set a call, and would need minutes
        contenders.pop("SciPy", None)
    return beside_the_best(checked_times(contenders))


def layouts() -> str:
    columns = {
        "one set a sample": (_value_contenders, EACH_SAMPLE),
        "the same with gradients": (_gradient_contenders, EACH_SAMPLE),
        "rows of 7": (_value_contenders, {"rows": 10**6 // 7, "samples": 7}),
        "counts near 10^6": (_value_contenders, {"mean_scale": 1e5}),
    }
    rows = [
        [name, *(_layout_cell(name, *each) for each in columns.values())]
        for name in workloads.NAMES
    ]
    return table(["probserve / best peer", *columns], rows)


def small_calls() -> str:
    """Sixteen samples, so that all but the kernel shows."""
    inputs = workloads.draw("gamma", "float64", rows=1, samples=16)
    repeated, *others = _value_contenders("gamma", inputs).items()

    def first_call() -> np.ndarray:
        make_plan.cache_clear()
        return repeated[1]()

    contenders = {"probserve": repeated[1], "probserve, new shapes": first_call, **dict(others)}
    times = checked_times(contenders)
    return table(["16 samples", *times], [["us", *(figure(t * 1e3) for t in times.values())]])


def instruction_sets() -> str:
    threads, rows = machine.usable_cpus(), []
    engines = {
        isa: Engine(Devices(NativeBackend(threads, isa))) for isa in _native.instruction_sets()
    }

    def value(engine: Engine, family: str, name: str, inputs: Inputs) -> np.ndarray:
        job = read_arguments(find_operation(family, name), inputs | {"is_log": True}).job()
        return engine.run(job).tensors[job.plan.operation.value_name]

    for name in workloads.NAMES:
        cases = [("pdf", dtype, {}) for dtype in AGREEMENT] + [("pdf", "float64", EACH_SAMPLE)]
        rows.append([name])
        for family, dtype, layout in cases + [("cdf", "float64", EACH_SAMPLE)] * (
            name != "dirichlet"
        ):
            inputs = workloads.draw(name, dtype, **layout)
            calls = {
                isa: partial(value, each, family, name, inputs) for isa, each in engines.items()
            }
            rows[-1].append(" / ".join(map(figure, checked_times(calls, dtype).values())))
    columns = ["float64", "float32", "one set a sample", "its log `cdf`"]
    return table([" / ".join(engines), *columns], rows)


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
