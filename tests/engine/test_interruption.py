"""Stopping a call in the middle of a kernel."""

import signal
import time

import numpy as np
import pytest

import probserve
from probserve.backends.protocol import Cancellation
from probserve.engine.arguments import read_arguments
from probserve.errors import TooSlow
from probserve.families import find_operation
from probserve.library import default_engine
from tests.support import backends

# Hours of work.
VAST = {"sample": np.ones((1, 3_000_000)), "alpha": np.full(3_000_000, 2.0), "beta": 1}


def test_at_a_deadline():
    job = read_arguments(find_operation("loglik", "gamma"), VAST).job()
    with pytest.raises(TooSlow):
        default_engine().run(job, Cancellation(time.monotonic() + 0.05))


def test_by_ctrl_c():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            probserve.loglik("gamma", **VAST)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert probserve.pdf("uniform", 1, low=0, high=2).density == 0.5


@pytest.mark.parametrize("name", ["baseline", "scipy"])
def test_within_one_tile_of_slow_elements(name):
    """Each takes a long search, and on the kernels a retry. There is no second tile to stop at."""
    mu = 1e12 if name == "scipy" else 1e200
    inputs = {"probability": np.linspace(0.1, 0.9, 999), "mu": mu, "alpha": 1e-12}
    job = read_arguments(find_operation("quantile", "generalized_negative_binomial"), inputs).job()
    with pytest.raises(TooSlow):
        backends.engine(name).run(job, Cancellation(time.monotonic() + 0.01))
