"""A tile's elements are grouped by the method that their tails need. That must change no bit."""

import subprocess
import sys

import numpy as np
import pytest

import probserve

# From a shape and a mean.
PARAMETERS = {
    "gamma": lambda shape, mean: {"alpha": shape, "beta": shape / mean},
    "poisson": lambda _, mean: {"lam": mean},
    "negative_binomial": lambda shape, mean: {"k": shape, "p": shape / (shape + mean)},
    "generalized_negative_binomial": lambda shape, mean: {"mu": mean, "alpha": 1 / shape},
}
LAYOUTS = {
    "a set a sample": ((1301,), (1301,)),
    "short rows": ((187, 7), (187, 1)),
    "long rows": ((19, 69), (19, 1)),
    "a set a column": ((19, 69), (1, 69)),
    "under two vectors": ((9,), (9,)),
}


def results(name, sample, level, parameters):
    tails = probserve.sf_grad(name, sample, **parameters, is_log=True)
    return {
        "log sf": tails.probability,
        "cdf": probserve.cdf(name, sample, **parameters).probability,
        "quantile": probserve.quantile(name, level, **parameters).quantile,
    } | {key: each for key, each in tails.gradients.items() if each.shape == sample.shape}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", PARAMETERS)
def test_mixed_methods_give_what_each_gives_alone(kernels, name, layout):
    rng, (shape, of_parameters) = np.random.default_rng(0), LAYOUTS[layout]
    # Equal kinds have equal inputs, and between them they take the series, fraction and quadrature.
    shapes, means = np.array([[0.4, 1.5], [7, 9], [300, 250], [np.nan, np.nan]]).T
    shares, levels = np.array([0.5, 1.1, 3, np.nan]), np.array([0.3, 0.9, 1e-5, np.nan])
    kinds, turns = rng.integers(0, 4, of_parameters), rng.integers(0, 4, shape)
    parameters = PARAMETERS[name](shapes[kinds], means[kinds])
    mixed = results(name, means[kinds] * shares[turns], levels[turns], parameters)
    for kind, turn in np.ndindex(4, 4):
        own = PARAMETERS[name](shapes[kind], means[kind])
        alone = results(name, means[kind] * shares[turn], levels[turn], own)
        for key, got in mixed.items():
            np.testing.assert_array_equal(got[(kinds == kind) & (turns == turn)], alone[key], key)


def test_a_thread_with_a_small_stack():
    """128 KiB is musl's default."""
    program = """
import threading, numpy as np, probserve
def work():
    counts = probserve.quantile("poisson", np.linspace(0.01, 0.99, 500), lam=90).quantile
    print(probserve.cdf_grad("poisson", counts, lam=90).probability.size)
threading.stack_size(128 << 10)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "500\n"
