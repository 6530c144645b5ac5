"""Ordinary data needs no retry. The CPU decides by the same code, but only a GPU shows it."""

import numpy as np
import pytest

import probserve
from tests.gpu.support import assert_gpu_agrees

SPARSE = np.float32(
    [[0, 0, 0.25, 0.75], [0.5, 0, 0.5, 0], [0.5, 0.5, 0, 0], [1e-42, 1e-44, 0.5, 0.5]]
)
CASES = {
    "zeros": ("gamma", [[0.0, 1, 2]], {"alpha": [0.5, 1, 3], "beta": 2}),
    "a subnormal": ("gamma", [5e-324, 1], {"alpha": 1.5, "beta": 2}),
    "large units": ("gamma", np.float32([1e20, 3e20]), {"alpha": 2, "beta": 1e-20}),
    "small units": ("gamma", np.float32([1e-20, 3e-20]), {"alpha": 2, "beta": 1e20}),
    "timestamps": ("normal", np.float32([1.7e12, 1.8e12]), {"mu": 1.7e12, "sigma": 1e10}),
    "an underflow": ("normal", np.float32([50, 1e30]), {"mu": 0, "sigma": 1}),
    "a mean of 0": ("poisson", [[0.0, 2]], {"lam": [0, 3]}),
    "no exposure": ("poisson", [0.0, 2, 2], {"lam": 3, "exposure": [0, 0, 1]}),
    "certainty": ("negative_binomial", [0.0, 2], {"k": 3, "p": 1}),
    "no mean": ("generalized_negative_binomial", [0.0, 2], {"mu": 0, "alpha": 0.5}),
    "sparse": ("dirichlet", SPARSE, {"alpha": np.float32([0.05, 0.5, 1, 2])}),
    "both limits": ("dirichlet", SPARSE, {"alpha": np.float32([0.5, 2, 1, 2])}),
    "an overflow": ("dirichlet", np.full((2, 2000), 1 / 2000), {"alpha": np.linspace(1, 2, 2000)}),
}


@pytest.mark.one_case
@pytest.mark.parametrize(("name", "sample", "parameters"), CASES.values(), ids=CASES)
def test_the_everyday_kernel_is_enough(shim, use_gpu, name, sample, parameters):
    use_gpu()
    for is_log in (True, False):
        assert_gpu_agrees(probserve.pdf_grad, name, sample=sample, **parameters, is_log=is_log)
    launched = shim.cuda.runtime.launched
    assert any(name in kernel for kernel in launched)
    assert not any("retry" in kernel for kernel in launched)
