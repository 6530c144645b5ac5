"""Sizes that only a real card can run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probserve
from tests.gpu.support import assert_gpu_agrees, drawn, tensors
from tests.support.backends import has_card

pytestmark = [
    pytest.mark.skipif(not has_card(), reason="needs a card"),
    pytest.mark.parametrize("cupy", ["card"], indirect=True),
]


def test_more_elements_than_32_bits_can_count(cupy):
    if cupy.cuda.Device().mem_info[0] < 12 << 30:
        pytest.skip("needs 12 GiB on the card")
    lhs = cupy.zeros(2**32 + 37, np.int8)
    lhs[-1] = 5
    result = probserve.elementwise("add", lhs, 1, device="gpu").result
    assert (int(result.min()), int(result[:-1].max()), int(result[-1])) == (1, 1, 6)


@pytest.mark.parametrize("shapes", [[(10**8,), (), ()], [(10**7, 7), (10**7,), ()]], ids=str)
def test_long_and_short_rows_give_the_same_bits_each_time(cupy, shapes):
    inputs = drawn("normal", *shapes, dtype="float32")
    first = tensors(assert_gpu_agrees(probserve.pdf_grad, "normal", **inputs, is_log=True))
    again = tensors(probserve.pdf_grad("normal", **inputs, is_log=True, device="gpu"))
    assert all(again[key].tobytes() == first[key].tobytes() for key in first)

    on_card = {name: cupy.asarray(array) for name, array in inputs.items()}
    for key, array in tensors(probserve.pdf_grad("normal", **on_card, is_log=True)).items():
        assert_allclose(array, first[key], rtol=1e-6)
