"""Results that outgrow the cache are written another way."""

import numpy as np
import pytest

import probserve


@pytest.mark.parametrize("rows", [(3, 500_003), (1500, 1024)], ids=str)
def test_gradients(kernels, rows):
    if "shim" in kernels:
        pytest.skip("too large for the emulated GPU, which has no such way")
    a, b = np.random.default_rng(0).normal(size=(2, *rows))
    weight = np.arange(1.0, len(a) + 1)[:, None]
    for grad_output in (1, weight):
        result = probserve.elementwise_grad("mul", a, b, grad_output=grad_output)
        assert np.array_equal(result.result, a * b)
        assert np.array_equal(result.gradients["lhs"], grad_output * b)
        assert np.array_equal(result.gradients["rhs"], grad_output * a)
