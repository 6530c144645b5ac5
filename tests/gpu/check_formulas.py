"""A kernel of each formula on the shim, against SciPy: tests/kernels may be only sampled there."""

import pytest

from probserve.backends.gpu.dispatch.examples import example_call, verify
from probserve.backends.gpu.kernels import all_kernels
from tests.gpu.support import sample_of_kernels

KERNELS = sample_of_kernels(lambda k: k.formula, kernels=[k for k in all_kernels() if k.formula])


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_it_agrees_with_scipy(shim, use_gpu, kernel):
    verify(use_gpu().backend(), example_call(kernel))
