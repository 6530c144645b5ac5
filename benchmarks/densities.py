"""The log densities in process, beside SciPy, PyTorch and jitted JAX."""

from collections.abc import Callable

import jax
import numpy as np
import torch

import probserve
from benchmarks import peers, workloads
from benchmarks.timing import best_times, figure, ratio, table
from probserve.catalog.distributions import DISTRIBUTIONS

# Wide enough for the peers' own errors.
AGREEMENT = {"float64": 1e-6, "float32": 2e-3}


def _value_contenders(name: str, inputs: dict[str, np.ndarray]) -> dict[str, Callable]:
    arrays = list(inputs.values())
    tensors, on_jax = list(map(torch.from_numpy, arrays)), list(map(jax.device_put, arrays))
    jitted = jax.jit(peers.JAX[name])
    return {
        "probserve": lambda: probserve.pdf(name, **inputs, is_log=True).density,
        "SciPy": lambda: peers.SCIPY[name](*arrays),
        "PyTorch": lambda: peers.TORCH[name](*tensors),
        "JAX": lambda: jitted(*on_jax).block_until_ready(),
    }


def _checked_times(contenders: dict[str, Callable], dtype: str) -> dict[str, float]:
    ours, *others = (np.asarray(call()) for call in contenders.values())
    for theirs in others:
        np.testing.assert_allclose(theirs, ours, rtol=AGREEMENT[dtype], atol=AGREEMENT[dtype])
    return best_times(contenders)


def values() -> str:
    rows = []
    for dtype in AGREEMENT:
        for name in DISTRIBUTIONS:
            times = _checked_times(_value_contenders(name, workloads.draw(name, dtype)), dtype)
            ours, *others = times.values()
            ratios = (times["SciPy"] / ours, min(others) / ours)
            rows.append([name, dtype, *map(figure, times.values()), *map(ratio, ratios)])
    return table(["log density", "dtype", *times, "against SciPy", "against the best"], rows)
