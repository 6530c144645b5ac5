"""A line under one setup takes a quicker loop until it meets an edge. That must change no bit."""

import numpy as np
import pytest

import probserve
from tests.support.distributions import ENTRIES, everyday, input_names

SCALAR = [name for name in ENTRIES if name != "dirichlet"]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", SCALAR)
def test_an_edge_anywhere_in_the_line(kernels, name, dtype):
    length, intruders = 75, [np.nan, np.inf, -1, 0]
    shapes = [(length,), *[()] * len(input_names(name)[1:])]
    parameters = everyday(name, shapes, np.random.default_rng(0))
    line = parameters.pop("sample") * (
        1000 if ENTRIES[name].is_discrete else 1
    )  # too far apart for a table
    sample = np.tile(line, (len(intruders), length + 1, 1))
    for rows, intruder in zip(sample, intruders, strict=True):
        np.fill_diagonal(rows, intruder)
    rows = {key: np.full(sample.shape[:2], value) for key, value in parameters.items()}
    inputs = {"sample": sample, **rows, "is_log": True, "dtype": dtype}

    careful = probserve.pdf_grad(
        name, **inputs, grad_output=3
    )  # the sample's gradient rules it out
    quick = probserve.pdf_grad(name, **inputs, grad_output=3, wrt=list(rows))
    each = {key: np.full(sample.shape, value) for key, value in parameters.items()}
    for result in (quick, probserve.pdf(name, **inputs), probserve.pdf(name, **inputs | each)):
        np.testing.assert_array_equal(result.density, careful.density)
        assert result.outside_support == careful.outside_support
    for key, gradient in quick.gradients.items():
        np.testing.assert_array_equal(gradient, careful.gradients[key])
