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
    spread = 1000 if ENTRIES[name].is_discrete else 1  # too far apart for a table
    line = parameters.pop("sample") * spread
    sample = np.tile(line, (len(intruders), length + 1, 1))
    for rows, intruder in zip(sample, intruders, strict=True):
        np.fill_diagonal(rows, intruder)
    rows = {key: np.full(sample.shape[:2], value) for key, value in parameters.items()}
    inputs = {"sample": sample, **rows, "is_log": True, "dtype": dtype}

    # The sample's gradient rules the quicker loop out.
    careful = probserve.pdf_grad(name, **inputs, grad_output=3)
    quick = probserve.pdf_grad(name, **inputs, grad_output=3, wrt=list(rows))
    each = {key: np.full(sample.shape, value) for key, value in parameters.items()}
    for result in (quick, probserve.pdf(name, **inputs), probserve.pdf(name, **inputs | each)):
        np.testing.assert_array_equal(result.density, careful.density)
        assert result.outside_support == careful.outside_support
    for key, gradient in quick.gradients.items():
        np.testing.assert_array_equal(gradient, careful.gradients[key])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("length", [2, 3, 4, 7, 9])
@pytest.mark.parametrize("name", SCALAR)
def test_an_edge_anywhere_among_short_rows(kernels, name, length, dtype):
    shapes = [(37, length), *[(37,)] * len(input_names(name)[1:])]
    inputs = everyday(name, shapes, np.random.default_rng(0))
    for position in range(0, 37 * length, 5):
        sample = inputs["sample"].copy()
        sample.flat[position] = [np.nan, np.inf, -1, 0][position % 4]
        arguments = inputs | {"sample": sample, "is_log": True, "dtype": dtype}
        quick, careful = probserve.pdf(name, **arguments), probserve.pdf_grad(name, **arguments)
        np.testing.assert_array_equal(quick.density, careful.density)
        assert quick.outside_support == careful.outside_support
