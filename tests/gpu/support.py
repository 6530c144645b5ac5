import threading
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probserve
from probserve.backends.gpu.kernels import all_kernels
from probserve.engine.arguments import read_arguments
from probserve.families import find_operation
from probserve.tensors import is_on_card
from tests.support.distributions import everyday

TOLERANCES = {"float64": 1e-12, "float32": 3e-5, "float16": 2e-3}


def drawn(name, *shapes, components=3, dtype="float64"):
    rng = np.random.default_rng(0)
    inputs = everyday(name, shapes, rng, components)
    return {key: np.asarray(value, dtype) for key, value in inputs.items()}


def spoil(sample, value, every=11):
    sample.reshape(-1)[::every] = value


def tensors(result):
    fields = vars(result) | getattr(result, "gradients", {})
    return {
        key: value.get() if is_on_card(value) else value
        for key, value in fields.items()
        if hasattr(value, "shape")
    }


def assert_same(got, want):
    for total in ("outside_support", "missing", "dtype"):
        assert getattr(got, total, 0) == getattr(want, total, 0)
    tolerance, wanted = TOLERANCES[want.dtype], tensors(want)
    assert tensors(got).keys() == wanted.keys()
    for key, array in tensors(got).items():
        scale = np.abs(wanted[key][np.isfinite(wanted[key])]).max(initial=0)
        assert_allclose(array, wanted[key], tolerance, tolerance * scale, err_msg=key, strict=True)


def assert_gpu_agrees(function, subject, **arguments):
    got = function(subject, **arguments, device="gpu")
    assert got.device == "gpu"
    assert_same(got, function(subject, **arguments, device="cpu"))
    return got


def gamma(device="auto", samples=2000):
    """A call that needs no kernel but the self-test's."""
    inputs = drawn("gamma", (3, samples), (3,), ())
    return probserve.pdf_grad("gamma", **inputs, is_log=True, device=device)


def likelihood_job(inputs, keep=()):
    job = read_arguments(find_operation("loglik", "gamma"), inputs | {"device": "gpu"}).job()
    return replace(job, kept=[inputs[name] for name in keep])


def each_loop_and(finer_kind_of):
    """Gives a test `kind_of`: first the loop, and then finer kinds unless --sample is given."""
    finer = pytest.param(finer_kind_of, id="each form", marks=pytest.mark.exhaustive)
    return pytest.mark.parametrize(
        "kind_of", [pytest.param(lambda k: k.loop, id="each loop"), finer]
    )


def sample_of_kernels(kind_of, first_turn=0, kernels=None):
    """One kernel of each kind, taking the formulas and their forms in turn."""
    kinds = {}
    for kernel in kernels or all_kernels():
        kinds.setdefault(kind_of(kernel), []).append(kernel)
    return [each[turn % len(each)] for turn, each in enumerate(kinds.values(), first_turn)]


def finish_background_work():
    for thread in threading.enumerate():
        if thread.name == "probserve-gpu":
            thread.join()
