"""The shim must catch what it claims to."""

import pytest

import probserve
from probserve.backends.gpu.kernels import headers
from tests.gpu.support import gamma


def test_a_barrier_that_some_threads_skip_is_an_error(shim, use_gpu, monkeypatch):
    skipping = b"if (threadIdx.x) __syncthreads();"
    source = headers()["cuda/sum.h"].replace(b"CompensatedSum<", skipping + b"CompensatedSum<")
    monkeypatch.setitem(headers(), "cuda/sum.h", source)
    use_gpu()
    with pytest.raises(probserve.DeviceUnavailable, match="CUDA error 702"):
        gamma("gpu")
