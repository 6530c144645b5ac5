"""The reductions on real threads. check_races.py runs this under ThreadSanitizer."""

import sys

import numpy as np

import probserve
from probserve import library
from probserve.backends.devices import Devices
from probserve.backends.gpu.dispatch import state
from probserve.backends.native import NativeBackend
from probserve.engine.runner import Engine
from tests.gpu.shim import Cupy
from tests.gpu.support import assert_gpu_agrees, drawn, spoil
from tests.support.backends import started_gpu


def main(flags):
    state.self_test = lambda backend: None  # SciPy starts threads that the sanitizer cannot see
    engine = Engine(
        Devices(NativeBackend(1), started_gpu(Cupy(flags=("-fsanitize=thread", "-g", *flags))))
    )
    library.default_engine = lambda: engine

    for shapes in ([(9001,), (), ()], [(3, 1001), (3,), ()], [(70, 7), (70,), (1, 7)]):
        inputs = drawn("normal", *shapes)
        spoil(inputs["sample"], np.inf)
        assert_gpu_agrees(probserve.pdf_grad, "normal", **inputs)

    inputs = drawn("normal", (3000,), (2,), ()) | {"groups": np.arange(3000) % 2}
    spoil(inputs["sample"], np.nan)
    assert_gpu_agrees(probserve.loglik, "normal", **inputs)

    inputs = drawn("dirichlet", (5,), (5,), components=100)
    inputs["alpha"][2, 5] = 1e-310  # for the retry
    assert_gpu_agrees(probserve.pdf_grad, "dirichlet", **inputs, is_log=True, check_support=False)


if __name__ == "__main__":
    main(sys.argv[1:])
