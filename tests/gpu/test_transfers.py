"""Batches larger than the card's memory, and arrays that stay on it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probserve
from probserve import library
from probserve.backends.protocol import Cancellation
from probserve.errors import TooSlow
from tests.gpu.support import assert_gpu_agrees, assert_same, drawn, gamma, likelihood_job, spoil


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


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
@pytest.mark.parametrize(("sets", "size"), [((), 9001), ((301, 5), 7)], ids=str)
def test_draws_that_span_chunks(pool_of, name, sets, size):
    pool_of(150_000)
    parameters = drawn(name, (), sets, sets[:1])
    del parameters["sample"]
    assert_gpu_agrees(probserve.draw, name, size=size, seed=2**53 - 1, first=5, **parameters)


def gamma_with_an_extreme_element(position):
    """Its product with the rate overflows."""
    inputs = drawn("gamma", (10_001,), (), ()) | {"alpha": 0.5, "beta": 3.0}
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
    assert "probserve_gamma_float64_retry_ssss" in shim.cuda.runtime.launched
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
    assert 0 < shim.cuda.runtime.held_bytes() <= 2**19


def test_the_pool_is_emptied_after_a_call_that_made_it_large(shim, use_gpu, monkeypatch):
    monkeypatch.setattr("probserve.backends.gpu.backend._SPARE_BYTES", 200_000)
    use_gpu()
    gamma("gpu")
    assert shim.cuda.runtime.held_bytes() > 0
    gamma("gpu", 20_000)
    assert shim.cuda.runtime.held_bytes() == 0


def test_a_cancelled_call_stops(shim, use_gpu):
    use_gpu()
    launches, cancellation = len(shim.cuda.runtime.launched), Cancellation(deadline=0)
    cancellation.check = lambda: None  # as if the deadline passed just after the dispatcher looked
    with pytest.raises(TooSlow):
        library.default_engine().run(likelihood_job(drawn("gamma", (9,), (), ())), cancellation)
    assert len(shim.cuda.runtime.launched) == launches


@pytest.mark.parametrize("grouped", [False, True])
def test_kept_arrays_give_the_same_sums_and_each_time_the_same_bits(pool_of, grouped):
    pool_of(4_000_000)  # so that there are several chunks
    inputs = drawn("gamma", (20_000,), (3,), ()) | {"weights": np.linspace(0, 2, 20_000)}
    inputs |= {"groups": np.arange(20_000) % 3} if grouped else {}
    run = library.default_engine().run
    want = run(likelihood_job(inputs)).tensors
    first, again = (run(likelihood_job(inputs, keep=inputs)).tensors for _ in range(2))
    for name in want:  # a kept sample is cut into fewer chunks, and so added in another order
        assert_allclose(first[name], want[name], rtol=1e-14)
        assert first[name].tobytes() == again[name].tobytes()


def test_a_kept_array_stays_on_the_card_while_it_lives(shim, use_gpu):
    use_gpu()
    runtime, run = shim.cuda.runtime, library.default_engine().run
    inputs = drawn("gamma", (5000,), (3,), ()) | {"groups": np.arange(5000) % 3}
    run(likelihood_job(inputs, keep=["sample", "groups"]))
    before = runtime.uploaded_bytes
    run(likelihood_job(inputs, keep=["sample", "groups"]))
    assert runtime.uploaded_bytes - before < 100
    assert runtime.on_card.used_bytes() > 2 * inputs["sample"].nbytes
    before = runtime.held_bytes()
    inputs.clear()
    assert runtime.on_card.used_bytes() == 0
    assert before - runtime.held_bytes() > 3 * 40_000


def test_another_thread_gives_a_kept_array_back_on_its_card(shim, use_gpu):
    use_gpu(worker=1, device="gpu")
    inputs = drawn("gamma", (5000,), (), ())
    library.default_engine().run(likelihood_job(inputs, keep=["sample"]))
    with ThreadPoolExecutor() as other:
        other.submit(inputs.clear).result()
    assert shim.cuda.runtime.on_card.used_bytes() == 0


def test_an_array_with_no_room_to_be_kept_is_sent_in_chunks(shim, use_gpu):
    use_gpu(gpu_memory_fraction=2**-10)
    shim.cuda.runtime.free_bytes = 100_000
    inputs = drawn("gamma", (20_000,), (), ())
    result = library.default_engine().run(likelihood_job(inputs, keep=["sample"]))
    assert_allclose(result.tensors["loglik"], probserve.loglik("gamma", **inputs).loglik, 1e-13)


@pytest.mark.parametrize(("name", "bad"), [("weights", -1.0), ("groups", 3)])
def test_a_bad_element_of_a_kept_array_is_refused_each_time(shim, use_gpu, name, bad):
    use_gpu()
    inputs = drawn("gamma", (9,), (3,), ()) | {"weights": np.ones(9), "groups": np.arange(9) % 3}
    inputs[name][4] = bad
    for _ in range(2):
        with pytest.raises(probserve.InvalidInput) as refusal:
            library.default_engine().run(likelihood_job(inputs, keep=inputs))
        assert (refusal.value.field, refusal.value.index) == (name, [4])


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
