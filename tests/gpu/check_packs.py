"""A pack skips the rules for edges, so it must hand back every element that needs them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from probserve.backends.gpu import schedule, space
from probserve.backends.gpu.dispatch.examples import example_call
from probserve.backends.gpu.kernels import SUMMED, all_kernels
from probserve.backends.gpu.launch import Counts
from probserve.backends.protocol import Cancellation
from tests.gpu.support import sample_of_kernels

KERNELS = [k for k in all_kernels() if k.loop == "density" and not k.retries]
SAMPLE = sample_of_kernels(lambda k: k.formula, kernels=KERNELS)
CASES = [pytest.param(k, marks=[] if k in SAMPLE else pytest.mark.exhaustive) for k in KERNELS]
LENGTH = 32  # of a row, which repeats one sample, so that a NaN spoils no other's sum


def extreme_call(kernel):
    limits, call = np.finfo(kernel.dtype), example_call(kernel)
    sizes = [limits.smallest_subnormal, limits.tiny**0.5, 0.5, 3, limits.max**0.5, limits.max]
    samples, parameters = [*sizes, 0, -1, 40, np.inf, np.nan], [*sizes, np.nan]
    grid = itertools.product([0, 0.25, limits.max], samples, *[parameters] * len(call.inputs[1:]))
    weight, sample, *others = np.array(list(grid), kernel.dtype).T[..., None].copy()
    return replace(
        call,
        shape=(len(sample), LENGTH),
        inputs=[np.tile(sample, LENGTH), *others],
        weight=weight if kernel.with_gradients else None,
        summed_to=call.summed_to and sample.shape,
    )


@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.name)
def test_packs_give_what_single_elements_do(shim, use_gpu, monkeypatch, kernel):
    backend, call, unsure = use_gpu().backend(), extreme_call(kernel), []

    def without_the_retry(outside, missing, count, faults):  # which has no packs
        unsure.append(count)
        return Counts(outside, missing)

    monkeypatch.setattr("probserve.backends.gpu.transfers.Counts", without_the_retry)
    packed = backend.run(call, Cancellation())
    monkeypatch.setattr(space.Space, "may_pack", lambda *_: False)
    monkeypatch.setattr("probserve.backends.gpu.queue.schedule", schedule.schedule.__wrapped__)
    single = backend.run(call, Cancellation())

    assert (packed.outside_support, packed.missing) == (single.outside_support, single.missing)
    assert unsure[: len(unsure) // 2] == unsure[len(unsure) // 2 :]
    outputs = zip([packed.value, *packed.gradients], [single.value, *single.gradients], strict=True)
    for use, (got, want) in zip(kernel.outputs, outputs, strict=False):
        if use == SUMMED and kernel.dtype == "float64":  # added in another order
            assert_allclose(got, want, rtol=LENGTH * np.finfo(float).eps)
        else:
            assert_array_equal(got, want)
