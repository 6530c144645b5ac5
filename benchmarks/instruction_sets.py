"""The kernels on the instruction sets that are narrower than this processor's widest."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import tails, workloads
from benchmarks.densities import (
    EACH_SAMPLE,
    Inputs,
    checked_times,
    gradient_contenders,
    layout_cell,
    value_contenders,
)
from benchmarks.timing import ratio, table
from probserve import _native, machine
from probserve.backends.devices import Devices
from probserve.backends.native import NativeBackend
from probserve.engine.arguments import read_arguments
from probserve.engine.runner import Engine
from probserve.families import find_operation

_HELD_TO_AVX2 = {
    "PROBSERVE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_ENABLE_CPU_FEATURES": "X86_V3",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _beside_the_peers() -> str:
    values, gradients = (partial(layout_cell, of) for of in (value_contenders, gradient_contenders))
    cells: dict[str, Callable[[str], str]] = {
        "one set a row": values,
        "with gradients": gradients,
        "one set a row, float32": partial(values, dtype="float32"),
        "with gradients, float32": partial(gradients, dtype="float32"),
        "one set a sample": partial(values, **EACH_SAMPLE),
        "with its gradients": partial(gradients, **EACH_SAMPLE),
        "its `cdf`": partial(tails.each_sample_cell, "`cdf`"),
        "its `quantile`": partial(tails.each_sample_cell, "`quantile`"),
    }
    names = (*tails.NAMES, "dirichlet")
    rows = [[work, *map(cell, names)] for work, cell in cells.items()]
    return table(["probserve / best peer", *names], rows)


def avx2() -> str:
    """In a process of its own, because each library chooses its instructions as it loads."""
    if "avx2" not in _native.instruction_sets():
        return "This processor has no AVX2."
    command, environment = [sys.executable, "-m", __name__], os.environ | _HELD_TO_AVX2
    return subprocess.check_output(command, env=environment, text=True).strip()


def slowdowns() -> str:
    threads = machine.usable_cpus()
    engines = {
        isa: Engine(Devices(NativeBackend(threads, isa))) for isa in _native.instruction_sets()
    }

    def value(engine: Engine, name: str, inputs: Inputs) -> np.ndarray:
        job = read_arguments(find_operation("pdf", name), {**inputs, "is_log": True}).job()
        return engine.run(job).tensors["density"]

    def cells(name: str, dtype: str) -> list[str]:
        inputs = workloads.draw(name, dtype)
        calls = {isa: partial(value, each, name, inputs) for isa, each in engines.items()}
        widest, *others = checked_times(calls, dtype).values()
        return [ratio(each / widest) for each in others]

    widest, *others = engines
    dtypes = ("float64", "float32")
    head = [f"time over {widest}'s", *(f"{isa}, {dtype}" for dtype in dtypes for isa in others)]
    rows = [
        [name, *(cell for dtype in dtypes for cell in cells(name, dtype))]
        for name in workloads.NAMES
    ]
    return table(head, rows)


if __name__ == "__main__":
    print(_beside_the_peers())
