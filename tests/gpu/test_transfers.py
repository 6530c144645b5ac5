"""Batches larger than the card's memory, and arrays that stay on it."""

from dataclasses import replace

import numpy as np
import pytest

import probserve
from probserve import library
from probserve.backends.protocol import Cancellation
from probserve.engine.arguments import read_arguments
from probserve.errors import TooSlow
from probserve.families import find_operation
from tests.gpu.support import assert_gpu_agrees, assert_same, drawn, gamma, spoil


@pytest.fixture
def pool_of(cupy, use_gpu):
    total = cupy.cuda.runtime.getDeviceProperties(0)["totalGlobalMem"]
    return lambda size: use_gpu(gpu_memory_fraction=size / total)


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
@pytest.mark.parametrize("function", [probserve.pdf_grad, probserve.loglik])
@pytest.mark.parametrize(
    "shapes", [[(4097,), (), ()], [(601, 7), (601,), ()], [(1, 131), (33,), (33,)]], ids=str
)
def test_a_batch_of_many_chunks(pool_of, name, function, shapes):
    pool_of(150_000)
    inputs = drawn(name, *shapes)
    spoil(inputs["sample"], np.nan if function is probserve.loglik else -1)
    assert_gpu_agrees(function, name, **inputs)


@pytest.mark.parametrize("function", [probserve.pdf_grad, probserve.loglik])
def test_groups_that_span_chunks(pool_of, function):
    pool_of(150_000)
    groups = np.random.default_rng(0).integers(0, 20, 10_001)
    assert_gpu_agrees(function, "gamma", **drawn("gamma", groups.shape, (21,), ()), groups=groups)


def gamma_with_an_extreme_element(position):
    """Its ratio to the mean overflows."""
    inputs = drawn("gamma", (10_001,), (), ()) | {"alpha": 0.5, "beta": 0.75}
    inputs["sample"][position] = 1.7e308
    return inputs


@pytest.mark.parametrize("position", [1, 5001, 9999])
def test_an_extreme_element_in_any_chunk(pool_of, position):
    pool_of(150_000)
    inputs = gamma_with_an_extreme_element(position)
    spoil(inputs["sample"], -1, every=4)
    assert assert_gpu_agrees(probserve.pdf_grad, "gamma", **inputs).outside_support == 2501


def test_the_chunks_before_an_extreme_element_are_not_sent_again(shim, use_gpu):
    use_gpu(gpu_memory_fraction=150_000 / 2**30)
    inputs = gamma_with_an_extreme_element(9000)
    assert_gpu_agrees(probserve.pdf_grad, "gamma", **inputs)
    assert "probserve_gamma_float64_grad_retry" in shim.cuda.runtime.launched
    assert shim.cuda.runtime.uploaded_bytes < 1.25 * inputs["sample"].nbytes


def test_a_vector_too_long_for_the_pinned_memory(pool_of):
    pool_of(600_000)
    inputs = drawn("dirichlet", (3,), (), components=5000)
    assert_gpu_agrees(probserve.pdf_grad, "dirichlet", **inputs, is_log=True)


def test_chunks_shrink_when_others_have_taken_the_memory(shim, use_gpu):
    use_gpu(gpu_memory_fraction=2**-7)
    shim.cuda.runtime.free_bytes = 200_000
    assert_same(gamma("gpu", 10_000), gamma("cpu", 10_000))


def test_memory_is_bounded_and_given_back(shim, use_gpu):
    use_gpu(gpu_memory_fraction=2**-10)
    gamma("gpu")
    pinned = shim.cuda.runtime.pinned.used_bytes()
    gamma("gpu", 20_000)
    assert shim.cuda.runtime.pinned.used_bytes() == pinned <= 2**20
    assert shim.cuda.runtime.on_card.used_bytes() == 0


def likelihood_job(inputs, keep=()):
    job = read_arguments(find_operation("loglik", "gamma"), inputs | {"device": "gpu"}).job()
    return replace(job, kept=[inputs[name] for name in keep])


def test_a_cancelled_call_stops(shim, use_gpu):
    use_gpu()
    launches, cancellation = len(shim.cuda.runtime.launched), Cancellation(deadline=0)
    cancellation.check = lambda: None  # as if the deadline passed just after the dispatcher looked
    with pytest.raises(TooSlow):
        library.default_engine().run(likelihood_job(drawn("gamma", (9,), (), ())), cancellation)
    assert len(shim.cuda.runtime.launched) == launches


@pytest.mark.parametrize("grouped", [False, True])
def test_kept_arrays_give_the_same_bits(pool_of, grouped):
    pool_of(4_000_000)  # so that there are several chunks
    inputs = drawn("gamma", (20_000,), (3,), ()) | {"weights": np.linspace(0, 2, 20_000)}
    inputs |= {"groups": np.arange(20_000) % 3} if grouped else {}
    run = library.default_engine().run
    want = run(likelihood_job(inputs)).tensors
    for _ in range(2):
        got = run(likelihood_job(inputs, keep=inputs)).tensors
        assert all(got[name].tobytes() == want[name].tobytes() for name in want)


def test_a_kept_array_stays_on_the_card_while_it_lives(shim, use_gpu):
    use_gpu()
    runtime, run = shim.cuda.runtime, library.default_engine().run
    inputs = drawn("gamma", (5000,), (3,), ()) | {"groups": np.arange(5000) % 3}
    run(likelihood_job(inputs, keep=["sample", "groups"]))
    before = runtime.uploaded_bytes
    run(likelihood_job(inputs, keep=["sample", "groups"]))
    assert runtime.uploaded_bytes - before < 100
    assert runtime.on_card.used_bytes() > 2 * inputs["sample"].nbytes
    inputs.clear()
    assert runtime.on_card.used_bytes() == 0


def test_the_least_recently_used_leave_the_card_first(shim, use_gpu):
    use_gpu(gpu_memory_fraction=200_000 / 2**30)  # room to keep two
    runtime, run = shim.cuda.runtime, library.default_engine().run
    first, second, third = (drawn("gamma", (5000,), (), ()) for _ in range(3))

    def is_uploaded(inputs):
        before = runtime.uploaded_bytes
        run(likelihood_job(inputs, keep=["sample"]))
        return runtime.uploaded_bytes - before >= inputs["sample"].nbytes

    uploads = list(map(is_uploaded, [first, second, first, third, first, second]))
    assert uploads == [True, True, False, True, False, True]
