"""CuPy arrays narrow no probability, and lose no integer to a list."""

import numpy as np
import pytest

import probserve


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_parameters_on_a_card_never_narrow_a_probability(cupy, dtype):
    mu = cupy.asarray(np.zeros(1, dtype))
    got = probserve.quantile("normal", 0.99999999, mu=mu, sigma=1).quantile
    assert got.get() == pytest.approx([5.612], 1e-4)


def test_integers_on_a_card_are_not_rounded_for_the_sake_of_a_list(cupy):
    with pytest.raises(probserve.InvalidInput, match=r"lhs\[0\].*dtype"):
        probserve.elementwise("equal", cupy.asarray(np.array([2**53 + 1])), [2**53])
