"""What a call asks of the card: its launches, copies and waits, and the pattern of its reads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probserve
from probserve import library
from probserve.backends.gpu.card import Card
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import BLOCK_THREADS, VALUE, WARP_THREADS
from probserve.backends.gpu.schedule import schedule
from probserve.backends.gpu.space import Operand
from tests.gpu.support import drawn, likelihood_job

SECTOR_BYTES = 32


def calls_of(shim, work):
    """Of the second time, when whatever is kept is on the card."""
    work()
    shim.cuda.runtime.calls.clear()
    return work(), dict(shim.cuda.runtime.calls)


@pytest.mark.parametrize(
    ("shapes", "extras", "launches"),
    [
        ([(300_000,), (), ()], [], 2),
        ([(300_000,), (), ()], ["weights"], 2),
        ([(300, 1000), (300,), (300,)], [], 1),
        ([(300_000,), (3,), (3,)], ["groups"], 3),
    ],
    ids=str,
)
def test_a_kept_likelihood_is_one_chunk(shim, use_gpu, monkeypatch, shapes, extras, launches):
    monkeypatch.setattr("probserve.backends.gpu.backend._CHUNK_BYTES", 100_000)
    use_gpu()
    offered = {"weights": np.full(300_000, 0.5), "groups": np.arange(300_000) % 3}
    inputs = drawn("gamma", *shapes) | {name: offered[name] for name in extras}
    job = likelihood_job(inputs, keep=["sample", *extras])
    result, calls = calls_of(shim, lambda: library.default_engine().run(job))
    uploads = 2 if "weights" in extras else 3  # the parameters, and a weight of 1
    assert calls == {"launches": launches, "uploads": uploads, "downloads": 4, "waits": 1}
    want = probserve.loglik("gamma", **inputs, device="cpu").loglik
    assert_allclose(result.tensors["loglik"], want, rtol=1e-13)


def test_a_kept_likelihood_of_a_hundred_million_on_an_h100(shim, use_gpu, monkeypatch):
    """No kernel runs and the sample is never touched, so this takes no memory."""
    h100 = {"multiProcessorCount": 132, "totalGlobalMem": 80 << 30}
    runtime, properties = shim.cuda.runtime, shim.cuda.runtime.getDeviceProperties(0) | h100
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda index: properties)
    monkeypatch.setattr("tests.gpu.shim.nvrtc.Module._run", lambda *_: None)
    monkeypatch.setattr(Card, "allocate_apart", lambda card, size: card.pool.malloc(16))
    copy = runtime.memcpyAsync
    monkeypatch.setattr(runtime, "memcpyAsync", lambda *a: None if a[2] > 2**20 else copy(*a))
    use_gpu()
    job = likelihood_job({"sample": np.empty(10**8), "alpha": 2.0, "beta": 1.0}, keep=["sample"])
    _, calls = calls_of(shim, lambda: library.default_engine().run(job))
    assert calls == {"launches": 3, "uploads": 3, "downloads": 4, "waits": 1}


@pytest.mark.parametrize(("on_card", "checks"), [(["sample"], 0), (["sample", "alpha", "beta"], 2)])
def test_a_likelihood_of_cupy_arrays_waits_once(shim, use_gpu, on_card, checks):
    use_gpu()
    inputs = drawn("gamma", (20_000,), (), ())
    inputs |= {name: shim.asarray(inputs[name]) for name in on_card}
    _, calls = calls_of(shim, lambda: probserve.loglik("gamma", **inputs))
    assert calls == {"launches": 2 + checks, "uploads": 3 - checks, "downloads": 1, "waits": 1}


@pytest.mark.parametrize(
    ("name", "is_rhs_on_card", "calls"),
    [
        ("add", True, {"waits": 1}),
        ("div", True, {"downloads": 1, "waits": 1}),
        ("div", False, {"uploads": 1, "waits": 1}),
    ],
)
def test_an_integer_operator_is_one_launch(shim, use_gpu, name, is_rhs_on_card, calls):
    use_gpu()
    host = np.arange(1, 100, dtype=np.int8)
    lhs, rhs = shim.asarray(host), shim.asarray(host) if is_rhs_on_card else host
    _, made = calls_of(shim, lambda: probserve.elementwise(name, lhs, rhs))
    assert made == {"launches": 1, **calls}


def used_share_of_sectors(launch, slot, threads):
    """Of the sectors that the first `threads` threads touch in their first step."""
    (fields,) = launch
    operand, team = fields["operands"][slot], 1 << fields["team_log2"]
    shape = (*fields["row_shape"][: fields["row_axes"]], fields["parts"])
    *row, part = np.unravel_index(np.arange(threads) // team, shape, order="F")
    column = part * fields["part_length"] + np.arange(threads) % team
    addresses = column * operand["column_stride"] + np.dot(operand["row_strides"][: len(row)], row)
    return threads * operand["itemsize"] / SECTOR_BYTES / len(set(addresses // SECTOR_BYTES))


@pytest.mark.parametrize("axes", [(1, 0), (2, 1, 0), (1, 2, 0), (0, 2, 1)], ids=str)
def test_a_transposed_input_and_its_result_move_in_whole_sectors(axes):
    given = np.empty((256,) * len(axes), np.float32).transpose(axes)
    result = np.empty(given.shape, np.float32)
    operands = [Operand(s, a.strides, a.dtype) for s, a in {0: given, VALUE: result}.items()]
    kernel = Kernel.of("normal", "float32")
    (launch,) = schedule(kernel, given.shape, tuple(operands), (), 132).launches
    assert used_share_of_sectors(launch.argument, VALUE, WARP_THREADS) == 1
    assert used_share_of_sectors(launch.argument, 0, BLOCK_THREADS) == 1


def test_a_transposed_likelihood_reads_whole_sectors():
    sample = np.empty((4096, 256), np.float32).T
    total = Operand(VALUE, (8, 0), np.dtype(np.float64))
    operands = (Operand(0, sample.strides, sample.dtype), total)
    kernel = Kernel.of("normal", "float32", "likelihood", "snnn")
    first, *_ = schedule(kernel, sample.shape, operands, (), 132).launches
    assert used_share_of_sectors(first.argument, 0, WARP_THREADS) == 1
