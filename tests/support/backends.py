"""Engines by name: an instruction set, "scipy", or the CUDA kernels on the "shim" or a "card"."""

import functools
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from probserve import _native
from probserve.backends.devices import Devices
from probserve.backends.gpu import installation
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.native import NativeBackend
from probserve.backends.protocol import GpuFailure
from probserve.backends.scipy import ScipyBackend
from probserve.engine import card_arrays
from probserve.engine.runner import Engine
from probserve.settings import Settings
from probserve.tensors import is_on_card
from tests.gpu import shim

KERNEL_CACHE = Path(__file__).parents[2] / "build" / "gpu-kernels"
IN_PLACE = "-in-place"  # after "shim" or "card": the inputs are put on the card first


@functools.cache
def has_card():
    try:
        installation.check_installed()
        return installation.count_cards(installation.import_cupy()) > 0
    except GpuFailure:
        return False


def kernel_backends():
    return [*_native.instruction_sets(), *["card"] * has_card()]


@functools.cache
def cupy_of(name):
    """What the engine of that name imports as `cupy`; None if it runs on the CPU."""
    loaders = {"shim": shim.Cupy, "card": installation.import_cupy}
    return loaders.get(name.removesuffix(IN_PLACE), lambda: None)()


@functools.cache
def engine(name, threads=3):
    if cupy_of(name) is None:
        return Engine(Devices(ScipyBackend() if name == "scipy" else NativeBackend(threads, name)))
    gpu = started_gpu(cupy_of(name))
    return (_InPlace if name.endswith(IN_PLACE) else _OnGpu)(Devices(NativeBackend(threads), gpu))


def started_gpu(cupy, worker=None, **settings):
    gpu = Gpu(Settings(**{"cache_dir": KERNEL_CACHE} | settings), worker)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        gpu.describe()
    return gpu


class _OnGpu(Engine):
    """Asks for the GPU outright, so that a failure cannot pass for the CPU's answer."""

    def run(self, job, *cancellation):
        plan = job.plan
        if "gpu" in plan.operation.family.devices:
            job = replace(job, plan=replace(plan, options=plan.options | {"device": "gpu"}))
        return super().run(job, *cancellation)


class _InPlace(_OnGpu):
    def run(self, job, *cancellation):
        moved = {name: array for name, array in job.arrays.items() if name != "groups"}
        job = replace(job, arrays={**job.arrays, **card_arrays.on_card(moved, 0)})
        result = super().run(job, *cancellation)
        assert all(map(is_on_card, result.tensors.values()))
        return replace(result, tensors={name: each.get() for name, each in result.tensors.items()})
